#include "operators/arithmetic/arithmetic.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "core/gradient.h"
#include "operators/arithmetic/binary.h"
#include "operators/arithmetic/jobs.h"
#include "operators/arithmetic/term_sum.h"
#include "operators/common/arrays.h"
#include "operators/common/definition.h"

namespace portafilter {
namespace {

class AddGradientOperator final : public BroadcastingOperator {
 public:
  using BroadcastingOperator::BroadcastingOperator;

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Broadcast& shapes = broadcast();
    PF_RETURN_IF_ERROR(SumAxes(context, *inputs[0], shapes.result, shapes.a,
                               scratch_, *outputs[0]));
    return SumAxes(context, *inputs[0], shapes.result, shapes.b, scratch_,
                   *outputs[1]);
  }

 private:
  Tensor scratch_;
};

class MulGradientOperator final : public BroadcastingOperator {
 public:
  using BroadcastingOperator::BroadcastingOperator;

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    // A gradient that overwrites dY must come last.
    const int first = outputs[0]->data() == inputs[0]->data() ? 1 : 0;
    PF_RETURN_IF_ERROR(RunOperand(context, inputs, first, *outputs[first]));
    return RunOperand(context, inputs, 1 - first, *outputs[1 - first]);
  }

 private:
  Status RunOperand(const Context& context, Inputs inputs, int operand,
                    Tensor& gradient) {
    const auto& [a, b, result] = broadcast();
    const Shape& own = operand == 0 ? a : b;
    const Broadcast shapes = {result, operand == 0 ? b : a, result};
    const Tensor& dy = *inputs[0];
    const Tensor& other = *inputs[2 - operand];
    return own == result ? RunJob(context, MakeBinaryJob<Times>(
                                               shapes, dy, other, gradient))
                         : sum_.Run(context, shapes, dy, other, own, gradient);
  }

  TermSum<Times> sum_;
};

class SumOperator final : public Operator {
 public:
  explicit SumOperator(const Arguments& /*args*/) {}

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    Tensor& output = *outputs[0];
    SumPass pass = {.count = output.size(), .output = output.mutable_data()};
    if (inputs.size() > SumPass::kMaxInputs) {
      PF_RETURN_IF_ERROR(carry_.Resize(AccumulatorType(output.type()),
                                       output.shape(), context.device));
      pass.carry = carry_.mutable_data();
    }
    for (; !inputs.empty(); pass.first = false) {
      pass.num_inputs =
          std::min<int64_t>(std::ssize(inputs), SumPass::kMaxInputs);
      for (int i = 0; i < pass.num_inputs; ++i) {
        pass.inputs[i] = inputs[i]->data();
      }
      inputs = inputs.subspan(pass.num_inputs);
      pass.last = inputs.empty();
      PF_RETURN_IF_ERROR(RunJob(context, SumJob{output.type(), pass}));
    }
    return OkStatus();
  }

 private:
  Tensor carry_;
};

StatusOr<TensorSpecs> InferBinaryGradient(const Arguments& args,
                                          const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType(inputs));
  const TensorSpecs operands = {inputs[1], inputs[2]};
  PF_ASSIGN_OR_RETURN(const TensorSpecs result,
                      InferArithmetic(args, operands));
  PF_RETURN_IF_ERROR(CheckShapeIs("dY", inputs[0], result[0].shape));
  return operands;
}

Status MakeBinaryGradient(GradientBuilder& builder) {
  builder.Emit(builder.args().type() + "Gradient",
               {builder.output_gradient(0), builder.input(0), builder.input(1)},
               {builder.InputGradient(0), builder.InputGradient(1)});
  return OkStatus();
}

Schema BinaryGradientSchema(const char* forward) {
  return {
      .type = StrCat(forward, "Gradient"),
      .doc = StrCat("The gradient of `", forward, "`."),
      .inputs = {{"dY", "The gradient of the forward output."},
                 {"A", "The first forward input."},
                 {"B", "The second."}},
      .outputs = {{"dA", "The gradient of A."}, {"dB", "The gradient of B."}},
      .args = BroadcastArgSpecs(),
      .check = CheckBroadcastArgs,
      .infer = InferBinaryGradient,
      .in_place = [](int input, int /*output*/) { return input == 0; }};
}

Schema AddSchema() {
  Schema schema = BinarySchema("Add", "Adds two tensors, with broadcasting.");
  schema.gradient = MakeBinaryGradient;
  schema.traits = Always({.layout = LayoutRule::kBroadcast,
                          .sixteen_bits = true,
                          .adds = true,
                          .channel_affine = [](const ChannelAffineQuery& query)
                              -> std::optional<ChannelAffine> {
                            const auto operand = PerChannelOperand(query);
                            if (!operand) return std::nullopt;
                            return ChannelAffine{.shift = *operand};
                          }});
  return schema;
}

Schema MulSchema() {
  Schema schema = BinarySchema(
      "Mul", "Multiplies two tensors element by element, with broadcasting.");
  schema.gradient = [](GradientBuilder& builder) {
    const std::string& y = builder.output(0);
    if (y != builder.input(0) && y != builder.input(1)) {
      return MakeBinaryGradient(builder);
    }
    return InvalidArgument("its gradient needs '", y, "', which it overwrites");
  };
  schema.traits = Always({.layout = LayoutRule::kBroadcast,
                          .sixteen_bits = true,
                          .channel_affine = [](const ChannelAffineQuery& query)
                              -> std::optional<ChannelAffine> {
                            const auto operand = PerChannelOperand(query);
                            if (!operand) return std::nullopt;
                            return ChannelAffine{.scale = *operand};
                          },
                          .acts_as = ActsAs::kMul});
  return schema;
}

Status RunScale(const Arguments& args, const Context& context, Inputs inputs,
                Outputs outputs) {
  const Tensor& x = *inputs[0];
  return RunJob(context, ScaleJob{{static_cast<float>(args.Float("scale"))},
                                  x.type(),
                                  x.size(),
                                  x.data(),
                                  outputs[0]->mutable_data()});
}

Schema ScaleSchema() {
  Traits traits = ElementwiseTraits();
  traits.channel_affine = [](const ChannelAffineQuery& query) {
    return std::optional(ChannelAffine{
        .scale = {static_cast<float>(query.args.Float("scale"))}});
  };
  return {.type = "Scale",
          .doc = "Multiplies a tensor by a constant.",
          .inputs = {{"X", "A float tensor."}},
          .outputs = {{"Y", "Of X's type and shape. May be X."}},
          .args = {{"scale", ArgType::kFloat, "The constant.", 1.0}},
          .infer = InferElementwise,
          .in_place = OverFirstInput,
          .gradient =
              [](GradientBuilder& builder) {
                builder.Emit("Scale", {builder.output_gradient(0)},
                             {builder.InputGradient(0)});
                return OkStatus();
              },
          .traits = Always(traits)};
}

Schema SumSchema() {
  Traits traits = ElementwiseTraits();
  traits.adds = true;
  return {.type = "Sum",
          .doc = "Adds any number of tensors of one shape.",
          .inputs = {{.name = "X",
                      .doc = "Float tensors of one type.",
                      .repeated = true}},
          .outputs = {{"Y", "Their sum. May be one of them."}},
          .infer = InferElementwise,
          .in_place = OverAnyInput,
          .gradient =
              [](GradientBuilder& builder) {
                for (int i = 0; i < builder.args().num_inputs(); ++i) {
                  builder.ReuseAsInputGradient(i, builder.output_gradient(0));
                }
                return OkStatus();
              },
          .traits = Always(traits)};
}

}  // namespace

Status RegisterArithmetic(Registry& registry) {
  PF_RETURN_IF_ERROR(RegisterBinaryArithmetic(registry));
  PF_RETURN_IF_ERROR(RegisterFunctions(registry));
  PF_RETURN_IF_ERROR(RegisterLogic(registry));
  PF_RETURN_IF_ERROR(AddBinary(registry, AddSchema(), NumberFunction::kAdd));
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, BinaryGradientSchema("Add"),
                                      MakeOperator<AddGradientOperator>));
  PF_RETURN_IF_ERROR(AddBinary(registry, MulSchema(), NumberFunction::kMul));
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, BinaryGradientSchema("Mul"),
                                      MakeOperator<MulGradientOperator>));
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, ScaleSchema(), Stateless(RunScale)));
  return AddOnBothDevices(registry, SumSchema(), MakeOperator<SumOperator>);
}

}  // namespace portafilter
