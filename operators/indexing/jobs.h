// Copies elements from positions that follow from their own, axis by axis.
#ifndef PORTAFILTER_OPERATORS_INDEXING_JOBS_H_
#define PORTAFILTER_OPERATORS_INDEXING_JOBS_H_

#include <cstddef>
#include <cstdint>

#include "operators/common/indexing.h"
#include "operators/common/job.h"
#include "operators/common/number_view.h"

namespace portafilter {

// What lies beyond the ends of an axis.
enum class Border { kConstant, kReflect, kEdge, kWrap };

struct RemappedAxis {
  // Negative for the constant.
  PF_HOST_DEVICE int64_t Source(int64_t at) const {
    if (table != nullptr) return table[at];
    int64_t source = start + at * step;
    if (source >= 0 && source < length) return cropped + source;
    if (border == Border::kConstant) return -1;
    if (border == Border::kEdge || length == 1) {
      return cropped + (source < 0 ? 0 : length - 1);
    }
    const int64_t period = border == Border::kWrap ? length : 2 * (length - 1);
    source = (source % period + period) % period;
    return cropped + (source < length ? source : period - source);
  }

  WideDivisor out;
  int64_t start;
  int64_t step;
  // The border is that of `length` positions from `cropped` on.
  int64_t cropped;
  int64_t length;
  int64_t stride;
  const int64_t* table;
  Border border;
};

struct RemapPlan {
  static constexpr int kWidestUnit = 16;

  int rank = 0;
  RemappedAxis axes[kMaxRank + 1];  // The innermost first.
  alignas(kWidestUnit) std::byte constant[kWidestUnit];
  const void* from;
  void* to;
};

template <int kBytes>
struct RemapBody {
  struct alignas(kBytes) Unit {
    std::byte bytes[kBytes];
  };

  PF_HOST_DEVICE void operator()(int64_t index) const {
    int64_t rest = index;
    int64_t offset = 0;
    bool is_constant = false;
    for (int axis = 0; axis < plan.rank; ++axis) {
      const RemappedAxis& along = plan.axes[axis];
      const int64_t source = along.Source(along.out.Peel(rest));
      is_constant |= source < 0;
      offset += source * along.stride;
    }
    Unit unit;
    if (is_constant) {
      for (int i = 0; i < kBytes; ++i) unit.bytes[i] = plan.constant[i];
    } else {
      unit = static_cast<const Unit*>(plan.from)[offset];
    }
    static_cast<Unit*>(plan.to)[index] = unit;
  }

  RemapPlan plan;
};

// The plan counts in units, of a power of two of bytes.
struct RemapJob {
  template <typename Backend, int kBytes = RemapPlan::kWidestUnit>
  Status Run(const Backend& backend) const {
    if constexpr (kBytes > 1) {
      if (unit < kBytes) return Run<Backend, kBytes / 2>(backend);
    }
    return backend.ForEach(count, RemapBody<kBytes>{plan});
  }

  int64_t unit;
  int64_t count;
  RemapPlan plan;
};

struct ShapeJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(count, *this);
  }

  PF_HOST_DEVICE void operator()(int64_t i) const { output[i] = sizes[i]; }

  int64_t count;
  int64_t sizes[kMaxRank];
  int64_t* output;
};

template <typename V>
struct RangeJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(count, *this);
  }

  PF_HOST_DEVICE void operator()(int64_t i) const {
    output.Set(i, static_cast<V>(Wrapping(start) +
                                 Wrapping(step) * Wrapping(static_cast<V>(i))));
  }

  int64_t count;
  V start;
  V step;
  NumberWriter output;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_INDEXING_JOBS_H_
