// Division by a number that is known before a kernel starts.
#ifndef PORTAFILTER_CORE_CUDA_DIVISOR_H_
#define PORTAFILTER_CORE_CUDA_DIVISOR_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cstdint>

namespace portafilter {

// Three instructions, where a division takes about twenty. Both numbers are
// below 2^31, and the dividend is not negative.
class Divisor {
 public:
  struct Result {
    int quotient;
    int remainder;
  };

  Divisor() = default;
  explicit Divisor(int64_t value)
      : value_(static_cast<int>(std::max<int64_t>(value, 1))),
        shift_(std::bit_width(static_cast<uint32_t>(value_ - 1))),
        factor_(static_cast<uint32_t>(
            (((uint64_t{1} << shift_) - value_) << 32) / value_ + 1)) {}

  __host__ __device__ int value() const { return value_; }

  __device__ __forceinline__ int Quotient(int dividend) const {
    const auto bits = static_cast<uint32_t>(dividend);
    return static_cast<int>((__umulhi(bits, factor_) + bits) >> shift_);
  }

  __device__ __forceinline__ Result Divide(int dividend) const {
    const int quotient = Quotient(dividend);
    return {quotient, dividend - quotient * value_};
  }

 private:
  int value_ = 1;
  uint32_t shift_ = 0;
  uint32_t factor_ = 1;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_DIVISOR_H_
