#include "operators/conv/features.h"

#include <algorithm>
#include <array>

namespace portafilter {

Status CheckFeatures(const ConvProblem& problem, Features taken) {
  struct Entry {
    Features feature;
    bool present;
    const char* name;
  };
  const Activation activation = problem.activation;
  bool mixes_types = false;
  bool has_strides = false;
  for (int i = 0; i < kConvTensors; ++i) {
    const bool is_operand = i >= kFirstOperand && i < kFirstJoined;
    mixes_types |= is_operand
                       ? !problem.HasUsualType(static_cast<ConvTensor>(i))
                       : problem.forms[i].type.has_value();
    has_strides |= problem.forms[i].strides.has_value();
  }
  const auto entries = std::to_array<Entry>({
      {feature::kFloat64, problem.type == DataType::kFloat64, "float64"},
      {feature::kBias, problem.bias, "bias"},
      {feature::kResidual, problem.residual, "residual"},
      {feature::kRelu,
       IsClamp(activation) && activation != Activation::kIdentity, "ReLU"},
      {feature::kOtherActivation,
       IsPointwise(activation) && !IsClamp(activation), "such activation"},
      {feature::kSoftmax, !IsPointwise(activation), "softmax"},
      {feature::kStepsBefore, HasSteps(problem.before), "step before it"},
      {feature::kStepsAfter, HasSteps(problem.after), "step after it"},
      {feature::kStatistics, problem.statistics, "statistics"},
      {feature::kMixedTypes, mixes_types, "mixed types"},
      {feature::kStrides, has_strides, "strided tensor"},
      {feature::kJoinedInputs, problem.joined[0] > 0, "joined input"},
      {feature::kGradientSteps,
       std::ranges::any_of(problem.after, &ConvStep::is_of_gradient),
       "slope or correlation"},
  });
  for (const Entry& entry : entries) {
    if (entry.present && (taken & entry.feature) == 0) {
      return Unsupported("it takes no ", entry.name);
    }
  }
  return OkStatus();
}

}  // namespace portafilter
