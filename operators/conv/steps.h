// Element-wise steps that run with a convolution, before or after it.
#ifndef PORTAFILTER_OPERATORS_CONV_STEPS_H_
#define PORTAFILTER_OPERATORS_CONV_STEPS_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>

#include "core/host_device.h"
#include "operators/conv/activation.h"
#include "operators/conv/geometry.h"

namespace portafilter {

// Whether a step may take that activation's slope.
inline bool HasSlopeStep(Activation activation) {
  return (IsClamp(activation) || activation == Activation::kLeakyRelu) &&
         !FactsOf(activation).needs_argument &&
         activation != Activation::kIdentity;
}

// Multiplies a gradient by the slope of such an activation, or of the identity.
// As in a norm's gradient, a result of zero counts as below.
class Slope {
 public:
  PF_HOST_DEVICE explicit Slope(Activation activation = {})
      : least_(activation == Activation::kIdentity ? NAN : 0),
        most_(activation == Activation::kRelu6 ? 6 : NAN),
        outside_(activation.alpha) {}

  template <typename Real>
  PF_HOST_DEVICE Real operator()(Real result, Real gradient) const {
    const Real bent = outside_ == 0 ? 0 : outside_ * gradient;
    return result <= least_ || result >= most_ ? bent : gradient;
  }

 private:
  float least_, most_;  // NaN for no bound, since no comparison holds for it.
  float outside_;
};

struct ConvStep {
  enum Kind {
    kNone,
    kScale,        // Multiplies by an operand with a value for each channel.
    kShift,        // Adds such an operand.
    kSampleScale,  // Likewise, with a row of such values for each sample.
    kSampleShift,
    kSnake,  // x + b sin(a x)^2. The operand has a row of a and one of b.
    kAdd,    // Adds an operand of the same shape. Only after the convolution.
    kActivate,  // With a pointwise activation.

    // These two are for a gradient on its way to a norm. The first multiplies
    // it by the slope of the activation that gave the layer's input.
    kSlope,
    // The last step, which changes no value. The second of the statistics sums
    // the products with its operand, of the same shape, and not the squares.
    kCorrelate,
  };

  PF_HOST_DEVICE bool has_operand() const {
    return kind != kNone && kind != kActivate && kind != kSlope;
  }
  // Whether its operand is a matrix, with a column for each channel.
  PF_HOST_DEVICE bool has_rows() const { return kind > kNone && kind < kAdd; }
  PF_HOST_DEVICE bool is_of_gradient() const { return kind >= kSlope; }
  // Whether it reads a tensor of the output's shape.
  PF_HOST_DEVICE bool reads_image() const {
    return kind == kAdd || is_of_gradient();
  }
  PF_HOST_DEVICE bool by_sample() const {
    return kind == kSampleScale || kind == kSampleShift;
  }
  PF_HOST_DEVICE bool scales() const {
    return kind == kScale || kind == kSampleScale;
  }
  int64_t rows(int64_t batch) const {
    return by_sample() ? batch : (kind == kSnake ? 2 : 1);
  }
  bool operator==(const ConvStep&) const = default;

  // For the value at that place of a tensor. operand(i) gives the operand's
  // element i.
  template <typename Real, typename Operand>
  PF_HOST_DEVICE Real Apply(Real value, const Layout& layout,
                            const Layout::Coordinates& at,
                            const Operand& operand) const {
    if (kind == kActivate) return Activate(activation, value);
    if (kind == kCorrelate) return value;
    if (reads_image()) {
      const Real other =
          operand(layout.Index(at.sample, at.channel, at.position));
      return kind == kAdd ? value + other : Slope(activation)(other, value);
    }
    const Real first =
        operand((by_sample() ? at.sample * layout.channels : 0) + at.channel);
    if (kind != kSnake) return scales() ? value * first : value + first;
    const Real sine = std::sin(first * value);
    return value + operand(layout.channels + at.channel) * sine * sine;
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

PF_HOST_DEVICE inline bool DependsOnSample(const ConvSteps& steps) {
  bool depends = false;
  for (const ConvStep& step : steps) depends = depends || step.by_sample();
  return depends;
}

// Whether the last step is a correlate, and no other is.
inline bool EndsWithCorrelate(const ConvSteps& steps) {
  const auto* const found =
      std::ranges::find(steps, ConvStep::kCorrelate, &ConvStep::kind);
  return found != steps.end() &&
         (found + 1 == steps.end() || found[1] == ConvStep());
}

// From and to a text such as "scale+shift+leaky_relu:0.2".
std::string ToString(const ConvSteps& steps);
std::optional<ConvSteps> ParseSteps(const std::string& text);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_STEPS_H_
