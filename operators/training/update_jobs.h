// Updates of parameters, element by element. All work in place.
#ifndef PORTAFILTER_OPERATORS_TRAINING_UPDATE_JOBS_H_
#define PORTAFILTER_OPERATORS_TRAINING_UPDATE_JOBS_H_

#include <cstdint>

#include "core/data_type.h"
#include "operators/common/float_view.h"
#include "operators/common/job.h"

namespace portafilter {

// A few terms of a weighted sum. A longer one carries its subtotal from pass to
// pass in the accumulator type.
struct WeightedTerms {
  static constexpr int kMost = 4;

  int count = 0;
  const void* arrays[kMost] = {};
  FloatReader weights[kMost];
  FloatReader subtotal;  // Absent in the first pass.
  FloatWriter output;
};

template <typename T>
struct WeightedSumBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    using V = Accumulator<T>;
    V sum = terms.subtotal.data == nullptr ? 0 : terms.subtotal.Get<V>(i);
    for (int term = 0; term < WeightedTerms::kMost; ++term) {
      if (term < terms.count) {
        sum += static_cast<const T*>(terms.arrays[term])[i] *
               terms.weights[term].Get<V>(0);
      }
    }
    terms.output.Set(i, sum);
  }

  WeightedTerms terms;
};

struct WeightedSumJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      return backend.ForEach(size, WeightedSumBody<T>{terms});
    });
  }

  DataType type;
  int64_t size;
  WeightedTerms terms;
};

struct MomentumStep {
  double momentum = 0;
  bool nesterov = false;
  const void* gradient = nullptr;
  const void* velocity = nullptr;
  FloatReader rate;
  const void* parameter = nullptr;
  void* step = nullptr;
  void* new_velocity = nullptr;
  void* new_parameter = nullptr;
};

template <typename T>
struct MomentumBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    using V = Accumulator<T>;
    const auto momentum = static_cast<V>(at.momentum);
    const V push = at.rate.Get<V>(0) * static_cast<const T*>(at.gradient)[i];
    const V velocity = momentum * static_cast<const T*>(at.velocity)[i] + push;
    const V step = at.nesterov ? momentum * velocity + push : velocity;
    const V parameter = static_cast<const T*>(at.parameter)[i] - step;
    static_cast<T*>(at.step)[i] = static_cast<T>(step);
    static_cast<T*>(at.new_velocity)[i] = static_cast<T>(velocity);
    static_cast<T*>(at.new_parameter)[i] = static_cast<T>(parameter);
  }

  MomentumStep at;
};

struct MomentumJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      return backend.ForEach(size, MomentumBody<T>{step});
    });
  }

  DataType type;
  int64_t size;
  MomentumStep step;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_TRAINING_UPDATE_JOBS_H_
