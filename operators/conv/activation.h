// The table of the activations that a convolution can apply. Kernels, the
// check, the gradient and the fusing pass know them only through this file.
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

struct Activation {
  // The clamps come first, and those over all channels last.
  enum Kind {
    kIdentity,
    kRelu,
    kRelu6,
    kSigmoid,
    kTanh,
    kSilu,
    kLeakyRelu,
    kGelu,
    kGeluTanh,
    kHardSwish,
    kSoftmax,
    kLogSoftmax,
  };

  Activation() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): most kinds have no parameter.
  PF_HOST_DEVICE constexpr Activation(Kind kind, float alpha = 0)
      : kind(kind), alpha(alpha) {}

  bool operator==(const Activation&) const = default;
  PF_HOST_DEVICE constexpr bool operator==(Kind other) const {
    return kind == other;
  }

  Kind kind = kIdentity;
  float alpha = 0;  // The slope below zero, of a kind that has one.
};

struct ActivationFacts {
  std::string_view name;
  float steepest = 1;  // Its largest slope.
  // Its slope does not follow from its result, so its gradient reads the
  // argument.
  bool needs_argument = false;
  bool has_alpha = false;
};

// In the order of Activation::Kind.
inline constexpr auto kActivations = std::to_array<ActivationFacts>({
    {"identity"},
    {"relu"},
    {"relu6"},
    {"sigmoid"},
    {"tanh"},
    {"silu", 1.1, true},
    {.name = "leaky_relu", .has_alpha = true},
    {"gelu", 1.13, true},
    {"gelu_tanh", 1.13, true},
    {"hardswish", 1.5, true},
    {"softmax"},
    {"logsoftmax"},
});

inline ActivationFacts FactsOf(Activation activation) {
  ActivationFacts facts = kActivations[activation.kind];
  facts.steepest = std::fmax(facts.steepest, std::abs(activation.alpha));
  facts.needs_argument = facts.needs_argument || std::signbit(activation.alpha);
  return facts;
}

inline std::optional<Activation::Kind> FindActivation(std::string_view name) {
  for (size_t i = 0; i < kActivations.size(); ++i) {
    if (kActivations[i].name == name) return static_cast<Activation::Kind>(i);
  }
  return std::nullopt;
}

// Whether each output depends on one value, not on all channels of a position.
PF_HOST_DEVICE constexpr bool IsPointwise(Activation activation) {
  return activation.kind < Activation::kSoftmax;
}

// Whether it only limits values: the identity and the two ReLUs.
PF_HOST_DEVICE constexpr bool IsClamp(Activation activation) {
  return activation.kind <= Activation::kRelu6;
}

// For either ReLU. Keeps NaN.
template <typename Real>
PF_HOST_DEVICE Real Rectify(Activation activation, Real value) {
  const Real most = activation.kind == Activation::kRelu6 ? 6 : INFINITY;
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

template <typename Real>
PF_HOST_DEVICE Real Logistic(Real x) {
  return 1 / (1 + std::exp(-x));
}

// The standard normal distribution's.
template <typename Real>
PF_HOST_DEVICE Real NormalCdf(Real x) {
  return (1 + std::erf(x * static_cast<Real>(0.7071067811865476))) / 2;
}

// NormalCdf(x) is about Logistic(x * (kGeluLinear + kGeluCubic * x * x)).
inline constexpr double kGeluLinear = 2 * 0.7978845608028654;
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;

// Keeps NaN. Leaves the value as it is for an activation that is not pointwise.
template <typename Real>
PF_HOST_DEVICE Real Activate(Activation activation, Real x) {
  switch (activation.kind) {
    case Activation::kRelu:
    case Activation::kRelu6:
      return Rectify(activation, x);
    case Activation::kSigmoid:
      return Logistic(x);
    case Activation::kTanh:
      return std::tanh(x);
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kLeakyRelu:
      return x < 0 ? activation.alpha * x : x;
    case Activation::kGelu:
      return x * NormalCdf(x);
    case Activation::kGeluTanh:
      return x * Logistic(x * (Real(kGeluLinear) + Real(kGeluCubic) * x * x));
    case Activation::kHardSwish:
      return x >= 3 ? x : x * Rectify(Activation::kRelu, x + 3) / 6;
    default:
      return x;
  }
}

// The gradient of a pointwise activation's argument. `v` is its result, or the
// argument if the facts say so.
template <typename Real>
PF_HOST_DEVICE Real Differentiate(Activation activation, Real v, Real dy) {
  switch (activation.kind) {
    case Activation::kRelu:
      return v <= 0 ? 0 : dy;
    case Activation::kRelu6:
      return v <= 0 || v >= 6 ? 0 : dy;
    case Activation::kSigmoid:
      return dy * v * (1 - v);
    case Activation::kTanh:
      return dy * (1 - v * v);
    case Activation::kSilu:
      return dy * Logistic(v) * (1 + v * Logistic(-v));
    case Activation::kLeakyRelu:
      // The sign survives even where alpha * x is rounded to zero.
      return std::signbit(v) ? activation.alpha * dy : dy;
    case Activation::kGelu:
      return dy * (NormalCdf(v) + v * std::exp(-v * v / 2) *
                                      static_cast<Real>(0.3989422804014327));
    case Activation::kGeluTanh: {
      const Real cubic = Real(kGeluCubic) * v * v;
      const Real argument = v * (Real(kGeluLinear) + cubic);
      const Real gate = Logistic(argument);
      if (gate == 0 || gate == 1) return dy * gate;
      // 1 - gate would lose the digits that v^3 magnifies.
      return dy * gate *
             (1 + v * Logistic(-argument) * (Real(kGeluLinear) + 3 * cubic));
    }
    case Activation::kHardSwish:
      return v <= -3 ? 0 : (v >= 3 ? dy : dy * (2 * v + 3) / 6);
    default:
      return dy;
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
