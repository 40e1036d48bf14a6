#include "operators/activation/dropout.h"

#include <utility>

#include "core/gradient.h"
#include "operators/activation/dropout_job.h"
#include "operators/common/arrays.h"
#include "operators/common/definition.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

// With two inputs, it is the gradient.
class DropoutOperator final : public Operator {
 public:
  explicit DropoutOperator(const Arguments& args)
      : is_test_(args.Bool("is_test")),
        ratio_(args.Float("ratio")),
        seed_(args.def().device_option().random_seed()) {
    for (const char letter : args.def().output(0)) {
      seed_ = RandomBits(seed_, static_cast<unsigned char>(letter));
    }
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Tensor& x = *inputs[0];
    if (is_test_) return CopyTensor(context, x, *outputs[0]);
    DropoutRule rule = {ratio_, RandomBits(seed_, runs_++)};
    if (inputs.size() > 1) {
      rule.given_mask = inputs[1]->data<uint8_t>();
    } else {
      rule.drawn_mask = outputs[1]->mutable_data<uint8_t>();
    }
    return RunJob(context, DropoutJob{rule, x.type(), x.size(), x.data(),
                                      outputs[0]->mutable_data()});
  }

 private:
  bool is_test_;
  double ratio_;
  uint64_t seed_;
  uint64_t runs_ = 0;
};

Status CheckDropout(const Arguments& args) {
  if (args.Bool("is_test")) return OkStatus();
  if (args.num_inputs() + args.num_outputs() != 3) {
    return InvalidArgument("in training ('is_test' is 0) it needs the mask");
  }
  const double ratio = args.Float("ratio");
  if (ratio >= 0 && ratio < 1) return OkStatus();
  return InvalidArgument("argument 'ratio' is ", ratio,
                         "; expected at least 0 and less than 1");
}

StatusOr<TensorSpecs> InferDropout(const Arguments& args,
                                   const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType({inputs[0]}));
  if (args.Bool("is_test")) {
    return TensorSpecs{inputs[0], {DataType::kBool, {0}}};
  }
  const TensorSpec mask = {DataType::kBool, inputs[0].shape};
  if (inputs.size() > 1 && inputs[1] != mask) {
    return InvalidArgument("the mask is ", inputs[1], "; expected ", mask);
  }
  return TensorSpecs{inputs[0], mask};
}

Status MakeDropoutGradient(GradientBuilder& builder) {
  if (builder.args().Bool("is_test")) {
    builder.ReuseAsInputGradient(0, builder.output_gradient(0));
  } else {
    builder.Emit("DropoutGrad", {builder.output_gradient(0), builder.output(1)},
                 {builder.InputGradient(0)});
  }
  return OkStatus();
}

}  // namespace

Status RegisterDropout(Registry& registry) {
  Schema backward = {
      .type = "DropoutGrad",
      .doc = "The gradient of `Dropout`.",
      .inputs = {{"dY", "The gradient of Y."},
                 {"mask", "The forward mask. Training needs it.", true}},
      .outputs = {{"dX", "The gradient of X. May be dY."}},
      .args = {{"is_test", ArgType::kInt, "1 for test mode, 0 for training.",
                0},
               {"ratio", ArgType::kFloat,
                "The chance that training drops an element. Less than 1.",
                0.5}},
      .check = CheckDropout,
      .infer = InferDropout,
      .in_place = OverFirstInput};
  Schema forward = {
      .type = "Dropout",
      .doc =
          "In training, zeroes elements at random and divides the rest by `1 - "
          "ratio`. In test mode it passes its input on. The masks follow from "
          "the operator's `device_option.random_seed` and Y's name, whatever "
          "the device. Each run draws a new one.",
      .inputs = {{"X", "A float tensor."}},
      .outputs = {{"Y", "Of X's type and shape. May be X."},
                  {"mask",
                   "Whether each element was kept, as bool. Training needs it; "
                   "test mode leaves it empty.",
                   true}},
      .args = {{.name = "is_test",
                .doc = backward.args[0].doc,
                .required = true},
               backward.args[1]},
      .check = CheckDropout,
      .infer = InferDropout,
      .in_place = OverFirstInput,
      .gradient = MakeDropoutGradient,
      .traits = [](const Arguments& args) {
        return args.Bool("is_test")
                   ? ElementwiseTraits()
                   : Traits{.execution = ExecutionKind::kRandom};
      }};
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, std::move(forward),
                                      MakeOperator<DropoutOperator>));
  return AddOnBothDevices(registry, std::move(backward),
                          MakeOperator<DropoutOperator>);
}

}  // namespace portafilter
