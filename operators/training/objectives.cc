#include <string>
#include <utility>
#include <vector>

#include "core/gradient.h"
#include "operators/common/definition.h"
#include "operators/common/parameters.h"
#include "operators/training/labels.h"
#include "operators/training/objective_jobs.h"
#include "operators/training/training.h"

namespace portafilter {
namespace {

// They wait to check the labels.
Traits LabelledTraits(const Arguments& /*args*/) {
  return {.execution = ExecutionKind::kInvolvesHost};
}

// A list is one row.
Flattened RowsOfChances(const Shape& shape) {
  return FlattenAt(shape, shape.size() > 1 ? 1 : 0);
}

StatusOr<LabelledRows> ReadLabelled(const Context& context, Inputs inputs) {
  const auto [rows, classes] = RowsOfChances(inputs[0]->shape());
  PF_RETURN_IF_ERROR(CheckLabels(context, *inputs[1], classes));
  return LabelledRows{rows, classes, ReaderOf(*inputs[0]),
                      inputs[1]->data<int32_t>()};
}

StatusOr<TensorSpecs> InferCrossEntropy(const Arguments& /*args*/,
                                        const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType({inputs[0]}));
  const int64_t rows = RowsOfChances(inputs[0].shape).rows;
  PF_RETURN_IF_ERROR(CheckLabelSpec(inputs[1], rows));
  return TensorSpecs{{inputs[0].type, {rows}}};
}

Status RunCrossEntropy(const Arguments& /*args*/, const Context& context,
                       Inputs inputs, Outputs outputs) {
  PF_ASSIGN_OR_RETURN(const LabelledRows x, ReadLabelled(context, inputs));
  if (inputs.size() == 2)
    return RunJob(context, CrossEntropyJob{x, WriterOf(*outputs[0])});
  return RunJob(context, CrossEntropyGradientJob{x, ReaderOf(*inputs[2]),
                                                 WriterOf(*outputs[0])});
}

StatusOr<TensorSpecs> InferMean(const Arguments& /*args*/,
                                const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType({inputs[0]}));
  return TensorSpecs{{inputs[0].type, {}}};
}

Status RunMean(const Arguments& /*args*/, const Context& context, Inputs inputs,
               Outputs outputs) {
  const int64_t size = inputs[0]->size();
  const FloatReader read = ReaderOf(*inputs.back());
  if (inputs.size() == 1)
    return RunJob(context, MeanJob{size, read, WriterOf(*outputs[0])});
  return RunJob(context, MeanGradientJob{size, read, WriterOf(*outputs[0])});
}

Flattened RowsOfPoints(const Shape& shape) {
  return FlattenAt(shape, shape.empty() ? 0 : 1);
}

StatusOr<TensorSpecs> InferDistance(const Arguments& /*args*/,
                                    const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType({inputs[0], inputs[1]}));
  PF_RETURN_IF_ERROR(CheckShapeIs("Y", inputs[1], inputs[0].shape));
  return TensorSpecs{{inputs[0].type, {RowsOfPoints(inputs[0].shape).rows}}};
}

Status RunDistance(const Arguments& /*args*/, const Context& context,
                   Inputs inputs, Outputs outputs) {
  const auto [rows, width] = RowsOfPoints(inputs[0]->shape());
  const RowPairs pairs = {rows, width, ReaderOf(*inputs[0]),
                          ReaderOf(*inputs[1])};
  if (inputs.size() == 2)
    return RunJob(context, DistanceJob{pairs, WriterOf(*outputs[0])});
  return RunJob(context, DistanceGradientJob{pairs, ReaderOf(*inputs[2]),
                                             WriterOf(*outputs[0]),
                                             WriterOf(*outputs[1])});
}

// Adds a loss with one output, and the gradient of its first `count` inputs.
// That reads all the inputs, and then the loss's gradient. `run` serves both.
Status AddLoss(Registry& registry, Schema loss, int count,
               const OperatorFactory& run) {
  Schema gradient = {.type = loss.type + "Gradient",
                     .doc = StrCat("The gradient of `", loss.type, "`."),
                     .inputs = loss.inputs,
                     .traits = loss.traits};
  gradient.inputs.push_back(
      {StrCat("d", loss.outputs[0].name), "The gradient of the result."});
  for (int i = 0; i < count; ++i) {
    gradient.outputs.push_back(
        {StrCat("d", loss.inputs[i].name), "Of that input's type and shape."});
  }
  gradient.infer = [count, infer = loss.infer](
                       const Arguments& args,
                       const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
    PF_ASSIGN_OR_RETURN(const TensorSpecs results, infer(args, inputs));
    const char* port = "the result's gradient";
    PF_RETURN_IF_ERROR(CheckParameterType(port, inputs.back(), inputs[0].type));
    PF_RETURN_IF_ERROR(
        CheckElementCount(port, inputs.back(), NumElements(results[0].shape)));
    return TensorSpecs(inputs.begin(), inputs.begin() + count);
  };
  loss.gradient = [count, type = gradient.type](GradientBuilder& builder) {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    for (int i = 0; i < builder.args().num_inputs(); ++i) {
      inputs.push_back(builder.input(i));
      if (i < count) outputs.push_back(builder.InputGradient(i));
    }
    inputs.push_back(builder.output_gradient(0));
    builder.Emit(type, inputs, outputs);
    return OkStatus();
  };
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, std::move(loss), run));
  return AddOnBothDevices(registry, std::move(gradient), run);
}

class AccuracyOperator final : public Operator {
 public:
  explicit AccuracyOperator(const Arguments& args)
      : top_k_(static_cast<double>(args.Int("top_k"))) {}

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    PF_ASSIGN_OR_RETURN(const LabelledRows x, ReadLabelled(context, inputs));
    PF_RETURN_IF_ERROR(
        hits_.Resize(DataType::kFloat32, {x.rows}, context.device));
    PF_RETURN_IF_ERROR(RunJob(context, HitsJob{x, top_k_, WriterOf(hits_)}));
    return RunJob(context,
                  MeanJob{x.rows, ReaderOf(hits_), WriterOf(*outputs[0])});
  }

 private:
  double top_k_;
  Tensor hits_;
};

Port LabelsPort() {
  return {"labels",
          "An int32 class for each row. One out of range is an error; on CUDA, "
          "that check waits for the stream."};
}

Schema AccuracySchema() {
  return {
      .type = "Accuracy",
      .doc =
          "Gives the share of rows whose label has one of the highest scores. "
          "A tie goes to the earlier class, and a label whose score is NaN is "
          "wrong.",
      .inputs =
          {{"X",
            "A float tensor. Axis 0 has the rows; the rest are the classes."},
           LabelsPort()},
      .outputs = {{"accuracy", "float32, of rank 0."}},
      .args = {{"top_k", ArgType::kInt, "How many of the highest scores count.",
                1}},
      .check =
          [](const Arguments& args) {
            if (args.Int("top_k") >= 1) return OkStatus();
            return InvalidArgument("'top_k' is ", args.Int("top_k"),
                                   "; expected 1 or more");
          },
      .infer = [](const Arguments& args,
                  const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
        PF_RETURN_IF_ERROR(InferCrossEntropy(args, inputs).status());
        return TensorSpecs{{DataType::kFloat32, {}}};
      },
      .gradient = [](GradientBuilder&) { return OkStatus(); },
      .traits = LabelledTraits};
}

}  // namespace

Status RegisterObjectives(Registry& registry) {
  PF_RETURN_IF_ERROR(
      AddLoss(registry,
              {.type = "LabelCrossEntropy",
               .doc = "Gives each row the negative logarithm of its label's "
                      "probability, which counts as at least 1e-20.",
               .inputs = {{"X",
                           "Probabilities, as from `Softmax`. Axis 0 has the "
                           "rows, and a list is one row."},
                          LabelsPort()},
               .outputs = {{"Y", "One value of X's type for each row."}},
               .infer = InferCrossEntropy,
               .traits = LabelledTraits},
              1, Stateless(RunCrossEntropy)));
  PF_RETURN_IF_ERROR(
      AddLoss(registry,
              {.type = "AveragedLoss",
               .doc = "Gives the mean of all elements, or 0 if there are none.",
               .inputs = {{"X", "A float tensor."}},
               .outputs = {{"Y", "Of X's type, and rank 0."}},
               .infer = InferMean},
              1, Stateless(RunMean)));
  PF_RETURN_IF_ERROR(
      AddLoss(registry,
              {.type = "SquaredL2Distance",
               .doc = "Gives each row half the sum of the squares of `X - Y`.",
               .inputs = {{"X", "A float tensor. Axis 0 has the rows."},
                          {"Y", "Of X's type and shape."}},
               .outputs = {{"Distance", "One value of X's type for each row."}},
               .infer = InferDistance},
              2, Stateless(RunDistance)));
  return AddOnBothDevices(registry, AccuracySchema(),
                          MakeOperator<AccuracyOperator>);
}

}  // namespace portafilter
