// ConvActivationGradient: undoes a convolution's `activation` in the backward
// pass.
#ifndef PORTAFILTER_OPERATORS_CONV_ACTIVATION_GRADIENT_H_
#define PORTAFILTER_OPERATORS_CONV_ACTIVATION_GRADIENT_H_

#include <cmath>
#include <cstdint>

#include "core/data_type.h"
#include "core/device.h"
#include "core/status.h"
#include "operators/common/long_sum.h"
#include "operators/conv/activation.h"

namespace portafilter {

class Registry;

// Handles one group of `channels` values, `stride` apart: all channels of a
// position for the softmaxes, and one value for the others.
struct ActivationGradientTask {
  template <typename T>
  PF_HOST_DEVICE void Run(int64_t group) const {
    using Real = Accumulator<T>;
    const int64_t first =
        channels == 1 ? group
                      : group / stride * stride * channels + group % stride;
    const T* values = static_cast<const T*>(value) + first;
    const T* from = static_cast<const T*>(gradient) + first;
    const int64_t summed = IsPointwise(activation) ? 0 : channels;
    const Real total = SumTerms<T>(0, summed, 1, [&](int64_t c) {
      const Real weight = activation == Activation::kSoftmax
                              ? static_cast<Real>(values[c * stride])
                              : 1;
      return weight * from[c * stride];
    });
    for (int64_t c = 0; c < channels; ++c) {
      static_cast<T*>(result)[first + c * stride] =
          T(Gradient<Real>(values[c * stride], from[c * stride], total));
    }
  }

  template <typename Real>
  PF_HOST_DEVICE Real Gradient(Real y, Real dy, Real total) const {
    if (IsPointwise(activation)) return Differentiate(activation, y, dy);
    return activation == Activation::kSoftmax ? y * (dy - total)
                                              : dy - std::exp(y) * total;
  }

  Activation activation;
  DataType type;
  int64_t groups;
  int64_t channels;
  int64_t stride;
  const void* value;
  const void* gradient;
  void* result;
};

using ActivationGradientRunner = Status (*)(const ActivationGradientTask&,
                                            Stream);

// Defined only in a build with CUDA.
Status RunActivationGradientOnGpu(const ActivationGradientTask& task,
                                  Stream stream);

// `on_gpu` is null in a build without CUDA.
Status RegisterActivationGradient(Registry& registry,
                                  ActivationGradientRunner on_gpu);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_ACTIVATION_GRADIENT_H_
