#include "operators/conv/activation_gradient.h"

#include <memory>
#include <span>

#include "core/registry.h"
#include "operators/conv/settings.h"

namespace portafilter {
namespace {

constexpr const char* kType = "ConvActivationGradient";

Status RunOnCpu(const ActivationGradientTask& task, Stream /*stream*/) {
  DispatchFloat(task.type, [&]<typename T>(T) {
    for (int64_t group = 0; group < task.groups; ++group) task.Run<T>(group);
  });
  return OkStatus();
}

StatusOr<TensorSpecs> Infer(const Arguments& args, const TensorSpecs& inputs) {
  if (!IsFloat(inputs[0].type) || inputs[0] != inputs[1]) {
    return InvalidArgument("Y and dY must have one float type and one shape");
  }
  const int64_t axis = args.Int("channel_axis");
  if (axis >= 0 || axis < -std::ssize(inputs[0].shape)) {
    return InvalidArgument("'channel_axis' is ", axis, "; expected -1 to -",
                           inputs[0].shape.size());
  }
  return TensorSpecs{inputs[0]};
}

class ActivationGradientOperator final : public Operator {
 public:
  ActivationGradientOperator(Activation activation, int64_t axis,
                             ActivationGradientRunner runner)
      : activation_(activation), axis_(axis), runner_(runner) {}

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Tensor& value = *inputs[0];
    if (value.size() == 0) return OkStatus();
    const auto axes = std::span(value.shape()).last(-axis_);
    const int64_t channels = IsPointwise(activation_) ? 1 : axes.front();
    return runner_({activation_, value.type(), value.size() / channels,
                    channels, NumElements(axes.subspan(1)), value.data(),
                    inputs[1]->data(), outputs[0]->mutable_data()},
                   context.stream);
  }

 private:
  Activation activation_;
  int64_t axis_;
  ActivationGradientRunner runner_;
};

OperatorFactory FactoryFor(ActivationGradientRunner runner) {
  return
      [runner](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
        PF_ASSIGN_OR_RETURN(const Activation activation,
                            ParseActivation(args, "function", "alpha"));
        return std::make_unique<ActivationGradientOperator>(
            activation, args.Int("channel_axis"), runner);
      };
}

}  // namespace

Status RegisterActivationGradient(Registry& registry,
                                  ActivationGradientRunner on_gpu) {
  PF_RETURN_IF_ERROR(registry.AddSchema(
      {.type = kType,
       .doc = "The gradient of a convolution's `activation`. The gradient "
              "makers of Conv and ConvTranspose emit it.",
       .inputs = {{"Y",
                   "The activation's result, or its argument where the result "
                   "does not tell the slope: for `silu`, the GELUs, "
                   "`hardswish` and a negative `alpha`."},
                  {"dY", "The gradient of the result."}},
       .outputs = {{"dZ", "The gradient of the argument."}},
       .args = {{.name = "function",
                 .type = ArgType::kString,
                 .doc = "The convolution's `activation`.",
                 .required = true},
                {"alpha", ArgType::kFloat,
                 "The convolution's `activation_alpha`.", kUsualAlpha},
                {"channel_axis", ArgType::kInt,
                 "The axis of the softmaxes, counted from the end.", -1}},
       .infer = Infer,
       .in_place = [](int input, int /*output*/) { return input == 1; },
       .traits = Always({})}));
  if (on_gpu != nullptr) {
    PF_RETURN_IF_ERROR(
        registry.AddOperator(kType, DeviceType::kCuda, FactoryFor(on_gpu)));
  }
  return registry.AddOperator(kType, DeviceType::kCpu, FactoryFor(RunOnCpu));
}

}  // namespace portafilter
