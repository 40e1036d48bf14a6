// Turns flat indexes into positions without slow divisions, on either device.
#ifndef PORTAFILTER_OPERATORS_COMMON_INDEXING_H_
#define PORTAFILTER_OPERATORS_COMMON_INDEXING_H_

#include <algorithm>
#include <cstdint>

#include "core/host_device.h"
#include "core/shape.h"

namespace portafilter {

// Divides numbers below 2^31 by a multiplication and a shift (Granlund and
// Montgomery, 1994), and larger ones in the plain way.
class WideDivisor {
 public:
  WideDivisor() = default;
  // Zero counts as one: an empty axis is never indexed.
  explicit WideDivisor(int64_t value) : value_(std::max<int64_t>(value, 1)) {
    while (shift_ < 31 && (int64_t{1} << shift_) < value_) ++shift_;
    if (value_ < kFastLimit) {
      multiplier_ = static_cast<uint32_t>(
          (((int64_t{1} << shift_) - value_) << 32) / value_ + 1);
    }
  }

  // For n >= 0.
  PF_HOST_DEVICE int64_t Divide(int64_t n) const {
    if (n >= kFastLimit) return n / value_;
    const auto small = static_cast<uint32_t>(n);
    const auto high =
        static_cast<uint32_t>((uint64_t{small} * multiplier_) >> 32);
    return (high + small) >> shift_;
  }

  // Returns the remainder, and leaves the quotient in `n`.
  PF_HOST_DEVICE int64_t Peel(int64_t& n) const {
    const int64_t whole = n;
    n = Divide(whole);
    return whole - n * value_;
  }

  PF_HOST_DEVICE int64_t value() const { return value_; }

 private:
  static constexpr int64_t kFastLimit = int64_t{1} << 31;

  int64_t value_ = 1;
  uint32_t multiplier_ = 0;
  int shift_ = 0;
};

// Maps a row-major index over some axes to an offset in memory.
class StridedIndex {
 public:
  // Adds an axis outside the earlier ones; kMaxRank at most. It merges with its
  // neighbour where it can, which saves a division.
  void AddOuterAxis(int64_t size, int64_t stride) {
    count_ *= size;
    if (size <= 1) return;
    if (rank_ > 0 &&
        stride == sizes_[rank_ - 1].value() * strides_[rank_ - 1]) {
      sizes_[rank_ - 1] = WideDivisor(size * sizes_[rank_ - 1].value());
      return;
    }
    sizes_[rank_] = WideDivisor(size);
    strides_[rank_++] = stride;
  }

  PF_HOST_DEVICE int64_t Offset(int64_t index) const {
    int64_t offset = 0;
    int axis = 0;
    for (; axis < rank_ - 1; ++axis) {
      offset += sizes_[axis].Peel(index) * strides_[axis];
    }
    return offset + index * strides_[axis];
  }

  // How many indexes there are.
  PF_HOST_DEVICE int64_t count() const { return count_; }
  // Whether successive indexes are neighbours in memory.
  PF_HOST_DEVICE bool starts_dense() const { return strides_[0] == 1; }
  // How many successive indexes keep that spacing.
  int64_t first_run() const { return sizes_[0].value(); }

 private:
  int rank_ = 0;
  int64_t count_ = 1;
  WideDivisor sizes_[kMaxRank];
  int64_t strides_[kMaxRank] = {};
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_INDEXING_H_
