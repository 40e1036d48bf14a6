// The activations that a convolution can apply to its output.
#ifndef PORTAFILTER_OPERATORS_CONV_ACTIVATION_H_
#define PORTAFILTER_OPERATORS_CONV_ACTIVATION_H_

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/float16.h"
#include "core/host_device.h"
#include "operators/common/long_sum.h"

namespace portafilter {

enum class Activation {
  kIdentity,
  kRelu,
  kRelu6,
  kSigmoid,
  kTanh,
  kSilu,
  kSoftmax,
  kLogSoftmax,
};

inline constexpr std::array<std::string_view, 8> kActivationNames = {
    "identity", "relu", "relu6",   "sigmoid",
    "tanh",     "silu", "softmax", "logsoftmax"};

inline std::optional<Activation> FindActivation(std::string_view name) {
  for (size_t i = 0; i < kActivationNames.size(); ++i) {
    if (kActivationNames[i] == name) return static_cast<Activation>(i);
  }
  return std::nullopt;
}

// Whether each output depends on one value, not on all channels of a position.
PF_HOST_DEVICE constexpr bool IsPointwise(Activation activation) {
  return activation < Activation::kSoftmax;
}

// Whether it only limits values: the identity and the two ReLUs.
PF_HOST_DEVICE constexpr bool IsClamp(Activation activation) {
  return activation <= Activation::kRelu6;
}

// For either ReLU. Keeps NaN.
template <typename Real>
PF_HOST_DEVICE Real Rectify(Activation activation, Real value) {
  const Real most = activation == Activation::kRelu6 ? 6 : INFINITY;
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Real) == 4) {
    // Half the instructions of the comparisons.
    asm("max.NaN.f32 %0, %0, 0f00000000; min.NaN.f32 %0, %0, %1;"
        : "+f"(value)
        : "f"(most));
    return value;
  }
#endif
  return value < 0 ? 0 : (value > most ? most : value);
}

// Keeps NaN. Leaves the value as it is for an activation that is not pointwise.
template <typename Real>
PF_HOST_DEVICE Real Activate(Activation activation, Real value) {
  switch (activation) {
    case Activation::kRelu:
    case Activation::kRelu6:
      return Rectify(activation, value);
    case Activation::kSigmoid:
      return 1 / (1 + std::exp(-value));
    case Activation::kTanh:
      return std::tanh(value);
    case Activation::kSilu:
      return value / (1 + std::exp(-value));
    default:
      return value;
  }
}

// Applies softmax or logsoftmax in place to `count` values, `stride` apart.
template <typename T>
PF_HOST_DEVICE void NormalizeChannels(Activation activation, T* values,
                                      int64_t count, int64_t stride) {
  using Real = Accumulator<T>;
  Real largest = -INFINITY;
  for (int64_t c = 0; c < count; ++c) {
    largest = std::fmax(largest, static_cast<Real>(values[c * stride]));
  }
  const Real sum = SumTerms<T>(0, count, 1, [&](int64_t c) {
    return std::exp(values[c * stride] - largest);
  });
  const Real log_sum = std::log(sum);
  for (int64_t c = 0; c < count; ++c) {
    const Real shifted = values[c * stride] - largest;
    values[c * stride] =
        T(activation == Activation::kSoftmax ? std::exp(shifted) / sum
                                             : shifted - log_sum);
  }
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_ACTIVATION_H_
