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
  const auto any_form = [&](auto member) {
    return std::ranges::any_of(problem.forms, [&](const TensorForm& form) {
      return (form.*member).has_value();
    });
  };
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
      {feature::kMixedTypes, any_form(&TensorForm::type), "mixed types"},
      {feature::kStrides, any_form(&TensorForm::strides), "strided tensor"},
  });
  for (const Entry& entry : entries) {
    if (entry.present && (taken & entry.feature) == 0) {
      return Unsupported("it takes no ", entry.name);
    }
  }
  return OkStatus();
}

}  // namespace portafilter
