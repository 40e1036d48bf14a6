#include "operators/activation/activation.h"

#include <cmath>
#include <string>
#include <utility>

#include "core/gradient.h"
#include "operators/activation/pointwise_jobs.h"
#include "operators/activation/softmax_jobs.h"
#include "operators/common/definition.h"

namespace portafilter {
namespace {

// Completes and adds an operator from X to Y, and its gradient operator, which
// reads Y so that X may be overwritten. `factory` serves both.
Status AddActivation(Registry& registry, Schema schema,
                     const OperatorFactory& factory) {
  if (!schema.infer) schema.infer = InferElementwise;
  schema.in_place = OverAnyInput;

  Schema backward = schema;
  backward.type += "Gradient";
  backward.traits = nullptr;
  backward.doc = StrCat("The gradient of `", schema.type, "`.");
  backward.inputs = {{"Y", "The forward output."}, {"dY", "Its gradient."}};
  backward.outputs = {{"dX", "The gradient of X. May be Y or dY."}};

  schema.inputs = {{"X", "A float tensor."}};
  schema.outputs = {{"Y", "Of X's type and shape. May be X."}};
  schema.gradient = [type = backward.type](GradientBuilder& builder) {
    builder.Emit(type, {builder.output(0), builder.output_gradient(0)},
                 {builder.InputGradient(0)});
    return OkStatus();
  };
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, std::move(schema), factory));
  return AddOnBothDevices(registry, std::move(backward), factory);
}

// Null for a forward operator.
const void* OutputGradient(Inputs inputs) {
  return inputs.size() > 1 ? inputs[1]->data() : nullptr;
}

template <typename Function>
Status Apply(Function function, const Context& context, Inputs inputs,
             Outputs outputs) {
  const Tensor& input = *inputs[0];
  return RunJob(context,
                PointwiseJob<Function>{function, input.type(), input.size(),
                                       input.data(), OutputGradient(inputs),
                                       outputs[0]->mutable_data()});
}

template <typename Function>
Status RunPointwise(const Arguments& /*args*/, const Context& context,
                    Inputs inputs, Outputs outputs) {
  return Apply(Function(), context, inputs, outputs);
}

// A convolution's `activation` has each of these, in lower case.
template <typename Function>
Status AddPointwise(Registry& registry, const char* type, const char* doc) {
  Traits traits = ElementwiseTraits();
  traits.activation = ToLower(type);
  return AddActivation(registry,
                       {.type = type, .doc = doc, .traits = Always(traits)},
                       Stateless(RunPointwise<Function>));
}

Status RunLeakyRelu(const Arguments& args, const Context& context,
                    Inputs inputs, Outputs outputs) {
  return Apply(LeakyReluFunction{static_cast<float>(args.Float("alpha"))},
               context, inputs, outputs);
}

Schema LeakyReluSchema() {
  return {.type = "LeakyRelu",
          .doc = "Computes `alpha * X` where X is negative, and X elsewhere.",
          .args = {{"alpha", ArgType::kFloat,
                    "The slope below 0. The gradient needs 0 or more.", 0.01}},
          .check =
              [](const Arguments& args) {
                const bool backward = args.num_inputs() > 1;
                if (!backward || !std::signbit(args.Float("alpha")))
                  return OkStatus();
                return InvalidArgument(
                    "argument 'alpha' is negative, so Y does not tell the sign "
                    "of X");
              },
          .traits = Always(ElementwiseTraits())};
}

Status RunHardSigmoid(const Arguments& args, const Context& context,
                      Inputs inputs, Outputs outputs) {
  return Apply(HardSigmoidFunction{static_cast<float>(args.Float("alpha")),
                                   static_cast<float>(args.Float("beta"))},
               context, inputs, outputs);
}

Schema HardSigmoidSchema() {
  return {.type = "HardSigmoid",
          .doc = "Limits `alpha * X + beta` to the range from 0 to 1.",
          .args = {{"alpha", ArgType::kFloat, "The slope.", 0.2},
                   {"beta", ArgType::kFloat, "The value at 0.", 0.5}},
          .traits = Always(ElementwiseTraits())};
}

Status RunClip(const Arguments& args, const Context& context, Inputs inputs,
               Outputs outputs) {
  // Rounded as Y is, so that the gradient recognizes what was clipped.
  const auto bound = [&](const char* name, float otherwise) {
    const float value =
        args.Has(name) ? static_cast<float>(args.Float(name)) : otherwise;
    return DispatchFloat(inputs[0]->type(), [&]<typename T>(T) {
      return static_cast<float>(static_cast<T>(value));
    });
  };
  return Apply(ClipFunction{bound("min", -INFINITY), bound("max", INFINITY)},
               context, inputs, outputs);
}

Traits ClipTraits(const Arguments& args) {
  Traits traits = ElementwiseTraits();
  if (args.Has("min") && args.Float("min") == 0) {
    if (!args.Has("max")) traits.activation = "relu";
    if (args.Float("max") == 6) traits.activation = "relu6";
  }
  return traits;
}

Schema ClipSchema() {
  return {
      .type = "Clip",
      .doc = "Limits X to the range from `min` to `max`. NaN stays NaN.",
      .args = {{"min", ArgType::kFloat, "The lower limit; none by default."},
               {"max", ArgType::kFloat, "The upper limit; none by default."}},
      .check =
          [](const Arguments& args) {
            const double least =
                args.Has("min") ? args.Float("min") : -INFINITY;
            const double most = args.Has("max") ? args.Float("max") : INFINITY;
            if (least <= most) return OkStatus();
            return InvalidArgument("'min' is ", least, " and 'max' is ", most,
                                   "; expected min <= max");
          },
      .traits = ClipTraits};
}

StatusOr<TensorSpecs> InferSoftmax(const Arguments& args,
                                   const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(ParseAxis(args, "axis", inputs[0].shape.size()).status());
  return InferElementwise(args, inputs);
}

template <bool kLogarithm>
Status RunSoftmax(const Arguments& args, const Context& context, Inputs inputs,
                  Outputs outputs) {
  const Tensor& input = *inputs[0];
  PF_ASSIGN_OR_RETURN(const int axis,
                      ParseAxis(args, "axis", input.shape().size()));
  const Flattened matrix = FlattenAt(input.shape(), axis);
  SoftmaxRows rows = {matrix.rows, matrix.columns, WideDivisor(1)};
  if (args.Bool("single_axis")) {
    const int64_t inner = FlattenAt(input.shape(), axis + 1).columns;
    rows = {matrix.rows * inner, input.shape()[axis], WideDivisor(inner)};
  }
  return RunJob(context,
                SoftmaxJob{kLogarithm, input.type(), rows, input.data(),
                           OutputGradient(inputs), outputs[0]->mutable_data(),
                           args.Bool("nan_to_zero")});
}

Schema SoftmaxSchema(const char* type, const char* doc,
                     ActsAs acts_as = ActsAs::kNothing) {
  return {
      .type = type,
      .doc = doc,
      .args = {{"axis", ArgType::kInt,
                "This axis and all later ones are normalized together. "
                "Negative counts from the end.",
                1},
               {"single_axis", ArgType::kInt,
                "1 normalizes along `axis` alone.", 0},
               {"nan_to_zero", ArgType::kInt,
                "1 gives 0 in place of NaN, as for a row that is all masked.",
                0}},
      .infer = InferSoftmax,
      .traits = Always({.acts_as = acts_as})};
}

}  // namespace

Status RegisterActivations(Registry& registry) {
  PF_RETURN_IF_ERROR(AddPointwise<ReluFunction>(
      registry, "Relu", "Computes `max(X, 0)`. NaN stays NaN."));
  PF_RETURN_IF_ERROR(
      AddActivation(registry, LeakyReluSchema(), Stateless(RunLeakyRelu)));
  PF_RETURN_IF_ERROR(AddActivation(registry, ClipSchema(), Stateless(RunClip)));
  PF_RETURN_IF_ERROR(AddPointwise<SigmoidFunction>(
      registry, "Sigmoid", "Computes `1 / (1 + exp(-X))`."));
  PF_RETURN_IF_ERROR(
      AddActivation(registry, HardSigmoidSchema(), Stateless(RunHardSigmoid)));
  PF_RETURN_IF_ERROR(AddPointwise<TanhFunction>(
      registry, "Tanh", "Computes the hyperbolic tangent."));
  PF_RETURN_IF_ERROR(AddActivation(
      registry,
      SoftmaxSchema("Softmax",
                    "Computes `exp(X)`, scaled to sum to 1 over the axes from "
                    "`axis` on.",
                    ActsAs::kSoftmax),
      Stateless(RunSoftmax<false>)));
  return AddActivation(
      registry,
      SoftmaxSchema("LogSoftmax",
                    "Computes the logarithm of `Softmax`, without underflow."),
      Stateless(RunSoftmax<true>));
}

}  // namespace portafilter
