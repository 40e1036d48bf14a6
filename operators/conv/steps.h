// Element-wise steps that run with a convolution, before or after it.
#ifndef PORTAFILTER_OPERATORS_CONV_STEPS_H_
#define PORTAFILTER_OPERATORS_CONV_STEPS_H_

#include <algorithm>
#include <array>

#include "core/host_device.h"
#include "operators/conv/activation.h"

namespace portafilter {

struct ConvStep {
  enum Kind {
    kNone,
    kScale,  // Multiplies by an operand with a value for each channel.
    kShift,  // Adds such an operand.
    kAdd,    // Adds an operand of the same shape. Only after the convolution.
    kActivate,  // With a pointwise activation.
  };

  PF_HOST_DEVICE bool has_operand() const {
    return kind != kNone && kind != kActivate;
  }
  bool operator==(const ConvStep&) const = default;

  template <typename Real>
  PF_HOST_DEVICE Real Apply(Real value, Real operand) const {
    if (kind == kScale) return value * operand;
    return kind == kActivate ? Activate(activation, value) : value + operand;
  }

  Kind kind = kNone;
  Activation activation;
};

// In order, up to the first that is kNone.
inline constexpr int kMostSteps = 4;
using ConvSteps = std::array<ConvStep, kMostSteps>;

PF_HOST_DEVICE inline bool HasSteps(const ConvSteps& steps) {
  return steps[0].kind != ConvStep::kNone;
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_STEPS_H_
