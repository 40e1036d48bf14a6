// Drops elements at random, or by a given mask.
#ifndef PORTAFILTER_OPERATORS_ACTIVATION_DROPOUT_JOB_H_
#define PORTAFILTER_OPERATORS_ACTIVATION_DROPOUT_JOB_H_

#include <cstdint>

#include "core/data_type.h"
#include "operators/common/job.h"

namespace portafilter {

// Number `index` of SplitMix64 (Steele, Lea and Flood, 2014). It needs no
// state, so every device draws the same.
PF_HOST_DEVICE inline uint64_t RandomBits(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

// Exactly one of the masks is set.
struct DropoutRule {
  double ratio;
  uint64_t seed;
  const uint8_t* given_mask;
  uint8_t* drawn_mask;
};

template <typename T>
struct DropoutBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    bool kept = false;
    if (rule.given_mask != nullptr) {
      kept = rule.given_mask[i] != 0;
    } else {
      kept = RandomBits(rule.seed, i) >= threshold;
      rule.drawn_mask[i] = kept ? 1 : 0;
    }
    y[i] = static_cast<T>(kept ? x[i] * gain : 0);
  }

  DropoutRule rule;
  uint64_t threshold;
  Accumulator<T> gain;
  const T* x;
  T* y;
};

struct DropoutJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      return backend.ForEach(
          count,
          DropoutBody<T>{rule, static_cast<uint64_t>(rule.ratio * 0x1p64),
                         static_cast<Accumulator<T>>(1 / (1 - rule.ratio)),
                         static_cast<const T*>(x), static_cast<T*>(y)});
    });
  }

  DropoutRule rule;
  DataType type;
  int64_t count;
  const void* x;
  void* y;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ACTIVATION_DROPOUT_JOB_H_
