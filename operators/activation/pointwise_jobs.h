// Activations of single elements.
#ifndef PORTAFILTER_OPERATORS_ACTIVATION_POINTWISE_JOBS_H_
#define PORTAFILTER_OPERATORS_ACTIVATION_POINTWISE_JOBS_H_

#include <cmath>
#include <cstdint>

#include "core/data_type.h"
#include "operators/common/elementwise.h"
#include "operators/conv/activation.h"

namespace portafilter {

// Each function gives y from x, and dx from y and dy. NaN stays NaN.

struct ReluFunction {
  template <typename V>
  PF_HOST_DEVICE V operator()(V x) const {
    return x <= 0 ? 0 : x;
  }
  template <typename V>
  PF_HOST_DEVICE V operator()(V y, V dy) const {
    return y <= 0 ? 0 : dy;
  }
};

struct LeakyReluFunction {
  template <typename V>
  PF_HOST_DEVICE V operator()(V x) const {
    return x < 0 ? alpha * x : x;
  }
  // The sign survives even where alpha * x is rounded to zero.
  template <typename V>
  PF_HOST_DEVICE V operator()(V y, V dy) const {
    return std::signbit(y) ? alpha * dy : dy;
  }

  float alpha;
};

struct ClipFunction {
  template <typename V>
  PF_HOST_DEVICE V operator()(V x) const {
    if (x < least) return least;
    return x > most ? most : x;
  }
  template <typename V>
  PF_HOST_DEVICE V operator()(V y, V dy) const {
    return y <= least || y >= most ? 0 : dy;
  }

  float least;
  float most;
};

struct SigmoidFunction {
  template <typename V>
  PF_HOST_DEVICE V operator()(V x) const {
    return 1 / (1 + std::exp(-x));
  }
  template <typename V>
  PF_HOST_DEVICE V operator()(V y, V dy) const {
    return dy * y * (1 - y);
  }
};

struct TanhFunction {
  template <typename V>
  PF_HOST_DEVICE V operator()(V x) const {
    return std::tanh(x);
  }
  template <typename V>
  PF_HOST_DEVICE V operator()(V y, V dy) const {
    return dy * (1 - y) * (1 + y);
  }
};

struct HardSigmoidFunction {
  template <typename V>
  PF_HOST_DEVICE V operator()(V x) const {
    return ClipFunction{0, 1}(alpha * x + beta);
  }
  template <typename V>
  PF_HOST_DEVICE V operator()(V y, V dy) const {
    return ClipFunction{0, 1}(y, alpha * dy);
  }

  float alpha;
  float beta;
};

// These two give dx from x and dy.

struct ErfFunction {
  template <typename V>
  PF_HOST_DEVICE V operator()(V x) const {
    return std::erf(x);
  }
  template <typename V>
  PF_HOST_DEVICE V operator()(V x, V dy) const {
    return dy * std::exp(-x * x) * static_cast<V>(1.1283791670955126);
  }
};

struct TabledFunction {
  template <typename V>
  PF_HOST_DEVICE V operator()(V x) const {
    return Activate(activation, x);
  }
  template <typename V>
  PF_HOST_DEVICE V operator()(V x, V dy) const {
    return Differentiate(activation, x, dy);
  }

  Activation activation;
};

// From X to Y; or, given `dy`, from Y or X to dX.
template <typename Function>
struct PointwiseJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      return dy == nullptr
                 ? MapElements<T>(backend, count, function, output, input)
                 : MapElements<T>(backend, count, function, output, input, dy);
    });
  }

  Function function;
  DataType type;
  int64_t count;
  const void* input;
  const void* dy;
  void* output;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ACTIVATION_POINTWISE_JOBS_H_
