#include "operators/arithmetic/arithmetic.h"

#include <algorithm>
#include <utility>

#include "core/gradient.h"
#include "operators/arithmetic/broadcast.h"
#include "operators/arithmetic/jobs.h"
#include "operators/common/arrays.h"
#include "operators/common/definition.h"

namespace portafilter {
namespace {

// An operator whose last two inputs are A and B.
class BroadcastingOperator : public Operator {
 public:
  explicit BroadcastingOperator(Arguments args) : args_(std::move(args)) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    PF_ASSIGN_OR_RETURN(broadcast_, AlignOperands(args_, inputs.end()[-2].shape,
                                                  inputs.back().shape));
    return OkStatus();
  }

 protected:
  const Broadcast& broadcast() const { return broadcast_; }

 private:
  Arguments args_;
  Broadcast broadcast_;
};

template <typename Function>
class BinaryOperator final : public BroadcastingOperator {
 public:
  using BroadcastingOperator::BroadcastingOperator;

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Broadcast& shapes = broadcast();
    return RunJob(context, BinaryJob<Function>{
                               outputs[0]->type(), shapes.a != shapes.b,
                               shapes.IndexOf(shapes.a),
                               shapes.IndexOf(shapes.b), inputs[0]->data(),
                               inputs[1]->data(), outputs[0]->mutable_data()});
  }
};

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

StatusOr<TensorSpecs> InferBinary(const Arguments& args,
                                  const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType(inputs));
  PF_ASSIGN_OR_RETURN(const Broadcast shapes,
                      AlignOperands(args, inputs[0].shape, inputs[1].shape));
  return TensorSpecs{{inputs[0].type, shapes.result}};
}

StatusOr<TensorSpecs> InferBinaryGradient(const Arguments& args,
                                          const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType(inputs));
  const TensorSpecs operands = {inputs[1], inputs[2]};
  PF_ASSIGN_OR_RETURN(const TensorSpecs result, InferBinary(args, operands));
  PF_RETURN_IF_ERROR(CheckShapeIs("dY", inputs[0], result[0].shape));
  return operands;
}

Schema BinarySchema(const char* type, const char* doc) {
  return {.type = type,
          .doc = doc,
          .inputs = {{"A", "A float tensor."}, {"B", "Of A's type."}},
          .outputs = {{"Y", "May be an operand that is not repeated."}},
          .args = BroadcastArgSpecs(),
          .check = CheckBroadcastArgs,
          .infer = InferBinary,
          .in_place = OverAnyInput,
          .gradient = [](GradientBuilder& builder) {
            builder.Emit(builder.args().type() + "Gradient",
                         {builder.output_gradient(0), builder.input(0),
                          builder.input(1)},
                         {builder.InputGradient(0), builder.InputGradient(1)});
            return OkStatus();
          }};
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
      .infer = InferBinaryGradient};
}

Schema SumSchema() {
  return {.type = "Sum",
          .doc = "Adds any number of tensors of one shape.",
          .inputs = {{.name = "X",
                      .doc = "Float tensors of one type.",
                      .repeated = true}},
          .outputs = {{"Y", "Their sum. May be one of them."}},
          .infer = InferElementwise,
          .in_place = OverAnyInput,
          .gradient = [](GradientBuilder& builder) {
            for (int i = 0; i < builder.args().num_inputs(); ++i) {
              builder.ReuseAsInputGradient(i, builder.output_gradient(0));
            }
            return OkStatus();
          }};
}

}  // namespace

Status RegisterArithmetic(Registry& registry) {
  PF_RETURN_IF_ERROR(AddOnBothDevices(
      registry, BinarySchema("Add", "Adds two tensors, with broadcasting."),
      MakeOperator<BinaryOperator<Plus>>));
  // A gradient of the size of dY equals dY, so it may be dY.
  Schema add_gradient = BinaryGradientSchema("Add");
  add_gradient.in_place = [](int input, int /*output*/) { return input == 0; };
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, std::move(add_gradient),
                                      MakeOperator<AddGradientOperator>));
  return AddOnBothDevices(registry, SumSchema(), MakeOperator<SumOperator>);
}

}  // namespace portafilter
