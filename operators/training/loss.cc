#include <string>
#include <vector>

#include "core/gradient.h"
#include "operators/common/definition.h"
#include "operators/common/parameters.h"
#include "operators/training/labels.h"
#include "operators/training/loss_jobs.h"
#include "operators/training/training.h"

namespace portafilter {
namespace {

// Serves both directions: only the gradient has four inputs or more.
class LossOperator final : public Operator {
 public:
  explicit LossOperator(const Arguments& args) : scale_(args.Float("scale")) {}

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Tensor& logits = *inputs[0];
    const auto [rows, classes] = FlattenAt(logits.shape(), 1);
    PF_RETURN_IF_ERROR(CheckLabels(context, *inputs[1], classes));
    PF_RETURN_IF_ERROR(
        scratch_.Resize(DataType::kFloat64, {rows + 1}, context.device));
    const bool weighted = inputs.size() % 2 == 1;
    const LossBatch batch = {rows,
                             classes,
                             inputs[1]->data<int32_t>(),
                             weighted ? ReaderOf(*inputs[2]) : FloatReader(),
                             scale_,
                             scratch_.mutable_data<double>()};
    void* output = outputs[0]->mutable_data();
    if (inputs.size() < 4) {
      return RunJob(context, LossJob{logits.type(), batch, logits.data(),
                                     output, WriterOf(*outputs[1])});
    }
    return RunJob(
        context, LossGradientJob{logits.type(), batch, inputs.end()[-2]->data(),
                                 ReaderOf(*inputs.back()), output});
  }

 private:
  double scale_;
  Tensor scratch_;
};

// Checks the logits, the labels and any weights.
StatusOr<TensorSpecs> InferLoss(const Arguments& /*args*/,
                                const TensorSpecs& inputs) {
  const TensorSpec& logits = inputs[0];
  PF_RETURN_IF_ERROR(CheckOneFloatType({logits}));
  if (logits.shape.size() < 2) {
    return InvalidArgument("logits has shape ", ShapeToString(logits.shape),
                           "; expected rank 2 or more");
  }
  PF_RETURN_IF_ERROR(CheckLabelSpec(inputs[1], logits.shape[0]));
  if (inputs.size() % 2 == 1) {
    PF_RETURN_IF_ERROR(CheckParameterType("weights", inputs[2], logits.type));
    PF_RETURN_IF_ERROR(
        CheckElementCount("weights", inputs[2], logits.shape[0]));
  }
  return TensorSpecs{logits, {logits.type, {}}};
}

StatusOr<TensorSpecs> InferLossGradient(const Arguments& args,
                                        const TensorSpecs& inputs) {
  const TensorSpec& softmax = inputs[inputs.size() - 2];
  PF_RETURN_IF_ERROR(InferLoss(args, inputs).status());
  PF_RETURN_IF_ERROR(CheckOneType({inputs[0], softmax}));
  PF_RETURN_IF_ERROR(CheckShapeIs("softmax", softmax, inputs[0].shape));
  PF_RETURN_IF_ERROR(CheckParameterType("dLoss", inputs.back(), softmax.type));
  PF_RETURN_IF_ERROR(CheckElementCount("dLoss", inputs.back(), 1));
  return TensorSpecs{inputs[0]};
}

// A gradient may flow from the loss, from the softmax, or from both.
Status MakeLossGradient(GradientBuilder& builder) {
  const std::string& dsoftmax = builder.output_gradient(0);
  const std::string& dloss = builder.output_gradient(1);
  const std::string& dlogits = builder.InputGradient(0);
  if (!dloss.empty()) {
    std::vector<std::string> inputs = {builder.input(0), builder.input(1)};
    if (builder.args().num_inputs() == 3) inputs.push_back(builder.input(2));
    inputs.insert(inputs.end(), {builder.output(0), dloss});
    builder.Emit("SoftmaxWithLossGradient", inputs, {dlogits});
  }
  if (dsoftmax.empty()) return OkStatus();
  const std::string part = dloss.empty() ? dlogits : builder.Temporary("part");
  builder.Emit("SoftmaxGradient", {builder.output(0), dsoftmax}, {part})
      .RemoveAll();
  if (!dloss.empty())
    builder.Emit("Sum", {dlogits, part}, {dlogits}).RemoveAll();
  return OkStatus();
}

// Caffe2 has these. Ignoring them would give another loss without a word.
Status CheckLossArguments(const Arguments& args) {
  for (const std::string name :
       {"axis", "label_prob", "average_by_batch_size"}) {
    const int64_t supported = name == "axis" ? 1 : 0;
    if (args.Int(name) != supported) {
      return InvalidArgument("'", name, "' is ", args.Int(name), "; only ",
                             supported, " is supported");
    }
  }
  return OkStatus();
}

Schema LossSchema() {
  return {
      .type = "SoftmaxWithLoss",
      .doc =
          "Computes a softmax and its weighted mean cross-entropy. A label out "
          "of range is an error; on CUDA, that check waits for the stream.",
      .inputs = {{"logits",
                  "A float tensor. Axis 0 has the rows; the rest are the "
                  "classes."},
                 {"labels", "An int32 class for each row, counted from 0."},
                 {"weights",
                  "One for each row, of the logits' type. For 16-bit logits "
                  "they may be float32. They have no gradient.",
                  true}},
      .outputs = {{"softmax", "Of the logits' type and shape."},
                  {"loss",
                   "Of the logits' type, and rank 0. It is 0 if the weights "
                   "sum to 0."}},
      .args = {{"scale", ArgType::kFloat, "Multiplies the loss.", 1.0},
               {"axis", ArgType::kInt, "Must be 1.", 1},
               {"label_prob", ArgType::kInt, "Must be 0.", 0},
               {"average_by_batch_size", ArgType::kInt, "Must be 0.", 0}},
      .check = CheckLossArguments,
      .infer = InferLoss,
      .gradient = MakeLossGradient,
      // It waits to check the labels.
      .traits = Always({.execution = ExecutionKind::kInvolvesHost})};
}

Schema LossGradientSchema() {
  return {.type = "SoftmaxWithLossGradient",
          .doc =
              "The gradient of the loss of `SoftmaxWithLoss`. Its inputs are "
              "the forward ones, then the softmax, then the loss's gradient.",
          .inputs = {{"logits", "The forward input."},
                     {"labels", "The forward labels."},
                     {"weights_or_softmax", "The weights, if there are any."},
                     {"softmax_or_dLoss", "The softmax, if there are weights."},
                     {"dLoss", "Only if there are weights.", true}},
          .outputs = {{"dLogits", "The gradient of the logits."}},
          .args = LossSchema().args,
          .check = CheckLossArguments,
          .infer = InferLossGradient,
          .traits = LossSchema().traits};
}

}  // namespace

Status RegisterLosses(Registry& registry) {
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, LossSchema(), MakeOperator<LossOperator>));
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, LossGradientSchema(),
                                      MakeOperator<LossOperator>));
  return RegisterObjectives(registry);
}

}  // namespace portafilter
