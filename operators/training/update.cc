#include <string_view>

#include "core/gradient.h"
#include "operators/common/definition.h"
#include "operators/common/parameters.h"
#include "operators/training/training.h"
#include "operators/training/update_jobs.h"

namespace portafilter {
namespace {

class WeightedSumOperator final : public Operator {
 public:
  explicit WeightedSumOperator(const Arguments& /*args*/) {}

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    Tensor& y = *outputs[0];
    WeightedTerms terms;
    while (!inputs.empty()) {
      for (terms.count = 0;
           terms.count < WeightedTerms::kMost && !inputs.empty();
           ++terms.count, inputs = inputs.subspan(2)) {
        terms.arrays[terms.count] = inputs[0]->data();
        terms.weights[terms.count] = ReaderOf(*inputs[1]);
      }
      if (!inputs.empty()) {
        PF_RETURN_IF_ERROR(subtotal_.Resize(AccumulatorType(y.type()),
                                            y.shape(), context.device));
      }
      terms.output = WriterOf(inputs.empty() ? y : subtotal_);
      PF_RETURN_IF_ERROR(
          RunJob(context, WeightedSumJob{y.type(), y.size(), terms}));
      terms.subtotal = ReaderOf(subtotal_);
    }
    return OkStatus();
  }

 private:
  Tensor subtotal_;
};

Status RunMomentum(const Arguments& args, const Context& context, Inputs inputs,
                   Outputs outputs) {
  const MomentumStep step = {.momentum = args.Float("momentum"),
                             .nesterov = args.Bool("nesterov"),
                             .gradient = inputs[0]->data(),
                             .velocity = inputs[1]->data(),
                             .rate = ReaderOf(*inputs[2]),
                             .parameter = inputs[3]->data(),
                             .step = outputs[0]->mutable_data(),
                             .new_velocity = outputs[1]->mutable_data(),
                             .new_parameter = outputs[2]->mutable_data()};
  return RunJob(context,
                MomentumJob{inputs[0]->type(), inputs[0]->size(), step});
}

class AdamOperator final : public Operator {
 public:
  explicit AdamOperator(const Arguments& args)
      : step_{args.Float("beta1"), args.Float("beta2"), args.Float("epsilon")} {
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    PF_RETURN_IF_ERROR(
        correction_.Resize(DataType::kFloat64, {1}, context.device));
    step_.parameter = inputs[0]->data();
    step_.first = inputs[1]->data();
    step_.second = inputs[2]->data();
    step_.gradient = inputs[3]->data();
    step_.rate = ReaderOf(*inputs[4]);
    step_.count = inputs[5]->data<int64_t>();
    step_.correction = correction_.mutable_data<double>();
    step_.new_parameter = outputs[0]->mutable_data();
    step_.new_first = outputs[1]->mutable_data();
    step_.new_second = outputs[2]->mutable_data();
    if (outputs.size() > 3) step_.direction = outputs[3]->mutable_data();
    return RunJob(context,
                  AdamJob{inputs[0]->type(), inputs[0]->size(), step_});
  }

 private:
  AdamStep step_;
  Tensor correction_;
};

Status CheckFactor(std::string_view port, const TensorSpec& spec,
                   DataType data) {
  if (NumElements(spec.shape) != 1) {
    return InvalidArgument(port, " has shape ", ShapeToString(spec.shape),
                           "; expected one element");
  }
  return CheckParameterType(port, spec, data);
}

Status CheckPairs(const Arguments& args) {
  if (args.num_inputs() % 2 == 0) return OkStatus();
  return InvalidArgument("expected pairs of a tensor and its weight, but got ",
                         args.num_inputs(), " inputs");
}

StatusOr<TensorSpecs> InferWeightedSum(const Arguments& /*args*/,
                                       const TensorSpecs& inputs) {
  const TensorSpec& first = inputs[0];
  for (size_t i = 0; i < inputs.size(); i += 2) {
    PF_RETURN_IF_ERROR(CheckOneFloatType({first, inputs[i]}));
    PF_RETURN_IF_ERROR(
        CheckShapeIs(StrCat("X", i / 2), inputs[i], first.shape));
    PF_RETURN_IF_ERROR(
        CheckFactor(StrCat("w", i / 2), inputs[i + 1], first.type));
  }
  return TensorSpecs{first};
}

StatusOr<TensorSpecs> InferMomentum(const Arguments& /*args*/,
                                    const TensorSpecs& inputs) {
  const TensorSpec& param = inputs[3];
  PF_RETURN_IF_ERROR(CheckOneFloatType({inputs[0], inputs[1], param}));
  PF_RETURN_IF_ERROR(CheckShapeIs("grad", inputs[0], param.shape));
  PF_RETURN_IF_ERROR(CheckShapeIs("moment", inputs[1], param.shape));
  PF_RETURN_IF_ERROR(CheckFactor("lr", inputs[2], param.type));
  return TensorSpecs(3, param);
}

Status MakeWeightedSumGradient(GradientBuilder& builder) {
  for (int i = 0; i < builder.args().num_inputs(); i += 2) {
    builder.Emit("WeightedSum",
                 {builder.output_gradient(0), builder.input(i + 1)},
                 {builder.InputGradient(i)});
  }
  return OkStatus();
}

Schema WeightedSumSchema() {
  return {.type = "WeightedSum",
          .doc =
              "Computes `X0 * w0 + X1 * w1` and so on. With a negative weight "
              "it is a step of plain SGD. The weights have no gradient.",
          .inputs = {{"X0", "A float tensor."},
                     {"w0",
                      "One element of X0's type. For a 16-bit X0 it may be "
                      "float32."},
                     {.name = "more",
                      .doc = "Further pairs, like X0 and w0.",
                      .optional = true,
                      .repeated = true}},
          .outputs = {{"Y", "Of X0's type and shape. May be X0."}},
          .check = CheckPairs,
          .infer = InferWeightedSum,
          .in_place = OverFirstInput,
          .gradient = MakeWeightedSumGradient};
}

Schema MomentumSchema() {
  return {
      .type = "MomentumSGDUpdate",
      .doc = "Takes one step of gradient descent with momentum.",
      .inputs = {{"grad", "The gradient, of param's type and shape."},
                 {"moment", "Likewise."},
                 {"lr",
                  "The learning rate, which is positive for descent: one "
                  "element of param's type. For a 16-bit param it may be "
                  "float32."},
                 {"param", "A float tensor."}},
      .outputs = {{"step",
                   "new_moment or, with `nesterov`, `momentum * new_moment + "
                   "lr * grad`. May be grad."},
                  {"new_moment",
                   "`momentum * moment + lr * grad`. May be moment."},
                  {"new_param", "`param - step`. May be param."}},
      .args = {{"momentum", ArgType::kFloat,
                "The share of moment that a step keeps.", 0.0},
               {"nesterov", ArgType::kInt, "Whether to look one step ahead.",
                0}},
      .infer = InferMomentum,
      .in_place = [](int input, int output) {
        return input == (output == 2 ? 3 : output);
      }};
}

Status CheckAdamArguments(const Arguments& args) {
  for (const char* name : {"beta1", "beta2", "epsilon"}) {
    if (args.Float(name) >= 0 && args.Float(name) < 1) continue;
    return InvalidArgument("'", name, "' is ", args.Float(name),
                           "; expected 0 or more, and below 1");
  }
  return OkStatus();
}

StatusOr<TensorSpecs> InferAdam(const Arguments& args,
                                const TensorSpecs& inputs) {
  const TensorSpec& param = inputs[0];
  PF_RETURN_IF_ERROR(
      InferElementwise(args, {inputs.begin(), inputs.begin() + 4}).status());
  if (SizeOf(param.type) == 2) {
    return InvalidArgument(
        "param is ", param.type,
        ", which cannot hold the second moment; expected float32 or float64");
  }
  PF_RETURN_IF_ERROR(CheckFactor("lr", inputs[4], param.type));
  PF_RETURN_IF_ERROR(CheckStepCount(inputs[5]));
  return TensorSpecs(args.num_outputs(), param);
}

Schema AdamSchema() {
  return {
      .type = "Adam",
      .doc =
          "Takes one step of Adam. With `t = iter + 1`, the direction is "
          "`sqrt(1 - beta2^t) / (1 - beta1^t) * moment_1 / (sqrt(moment_2) + "
          "epsilon)`, from the new moments.",
      .inputs = {{"param", "float32 or float64."},
                 {"moment_1", "Of param's type and shape."},
                 {"moment_2", "Likewise."},
                 {"grad", "Likewise."},
                 {"lr",
                  "One element of param's type. It is negative for descent."},
                 {"iter", "One int64."}},
      .outputs = {{"new_param", "`param + lr * direction`. May be param."},
                  {"new_moment_1",
                   "`beta1 * moment_1 + (1 - beta1) * grad`. May be moment_1."},
                  {"new_moment_2",
                   "Likewise, of `grad` squared, with `beta2`."},
                  {"direction", "May be grad.", true}},
      .args = {{"beta1", ArgType::kFloat,
                "The share of moment_1 that a step keeps.", 0.9},
               {"beta2", ArgType::kFloat, "Likewise for moment_2.", 0.999},
               {"epsilon", ArgType::kFloat, "Keeps the divisor above 0.",
                1e-5}},
      .check = CheckAdamArguments,
      .infer = InferAdam,
      .in_place = [](int input, int output) { return input == output; }};
}

}  // namespace

Status RegisterUpdates(Registry& registry) {
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, WeightedSumSchema(),
                                      MakeOperator<WeightedSumOperator>));
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, MomentumSchema(), Stateless(RunMomentum)));
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, AdamSchema(), MakeOperator<AdamOperator>));
  return RegisterSchedules(registry);
}

}  // namespace portafilter
