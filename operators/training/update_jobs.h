// Updates of parameters, element by element. All work in place.
#ifndef PORTAFILTER_OPERATORS_TRAINING_UPDATE_JOBS_H_
#define PORTAFILTER_OPERATORS_TRAINING_UPDATE_JOBS_H_

#include <cmath>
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

struct AdamStep {
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  const void* parameter = nullptr;
  const void* first = nullptr;
  const void* second = nullptr;
  const void* gradient = nullptr;
  FloatReader rate;
  const int64_t* count = nullptr;
  double* correction = nullptr;  // Scratch, for one value.
  void* new_parameter = nullptr;
  void* new_first = nullptr;
  void* new_second = nullptr;
  void* direction = nullptr;  // Optional.
};

// For the moments' start at zero.
struct AdamCorrectionBody {
  PF_HOST_DEVICE void operator()(int64_t /*only*/) const {
    const double steps = static_cast<double>(*at.count) + 1;
    *at.correction = std::sqrt(1 - std::pow(at.beta2, steps)) /
                     (1 - std::pow(at.beta1, steps));
  }

  AdamStep at;
};

template <typename T>
struct AdamBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    using V = Accumulator<T>;
    const auto read = [&](const void* array) {
      return static_cast<V>(static_cast<const T*>(array)[i]);
    };
    const V gradient = read(at.gradient);
    const V first = V(at.beta1) * read(at.first) + V(1 - at.beta1) * gradient;
    const V second =
        V(at.beta2) * read(at.second) + V(1 - at.beta2) * gradient * gradient;
    const V direction =
        V(*at.correction) * first / (std::sqrt(second) + V(at.epsilon));
    const V parameter = read(at.parameter) + at.rate.Get<V>(0) * direction;
    static_cast<T*>(at.new_parameter)[i] = static_cast<T>(parameter);
    static_cast<T*>(at.new_first)[i] = static_cast<T>(first);
    static_cast<T*>(at.new_second)[i] = static_cast<T>(second);
    if (at.direction != nullptr)
      static_cast<T*>(at.direction)[i] = static_cast<T>(direction);
  }

  AdamStep at;
};

struct AdamJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    PF_RETURN_IF_ERROR(backend.ForEach(1, AdamCorrectionBody{step}));
    return type == DataType::kFloat64
               ? backend.ForEach(size, AdamBody<double>{step})
               : backend.ForEach(size, AdamBody<float>{step});
  }

  DataType type;
  int64_t size;
  AdamStep step;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_TRAINING_UPDATE_JOBS_H_
