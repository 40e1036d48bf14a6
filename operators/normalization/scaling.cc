#include <cmath>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "core/gradient.h"
#include "operators/common/definition.h"
#include "operators/common/parameters.h"
#include "operators/common/window.h"
#include "operators/normalization/channels.h"
#include "operators/normalization/normalization.h"
#include "operators/normalization/scaling_gradient_jobs.h"
#include "operators/normalization/scaling_jobs.h"

namespace portafilter {
namespace {

// Runs the job that `describe` makes, with scratch memory that it keeps.
template <auto describe>
class ScalingOperator final : public ChannelOperator {
 public:
  using ChannelOperator::ChannelOperator;

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const int64_t channels = layout().channels;
    PF_RETURN_IF_ERROR(lines_.Resize(AccumulatorType(inputs[0]->type()),
                                     {channels, ScalingPlan::kLineValues},
                                     context.device));
    // Only sums over the batch give further outputs.
    const int64_t parts = outputs.size() > 1 ? layout().parts : 0;
    PF_RETURN_IF_ERROR(pairs_.Resize(DataType::kFloat64, {parts, channels, 2},
                                     context.device));
    auto job = describe(args(), inputs, outputs);
    job.plan = {layout(), WriterOf(lines_), pairs_.mutable_data<double>()};
    return RunJob(context, job);
  }

 private:
  Tensor lines_;
  Tensor pairs_;
};

ScalingJob AffineJob(const Arguments& /*args*/, Inputs inputs,
                     Outputs outputs) {
  return {.type = inputs[0]->type(),
          .x = inputs[0]->data(),
          .y = outputs[0]->mutable_data(),
          .in = {.scale = ReaderOf(*inputs[1]), .bias = ReaderOf(*inputs[2])}};
}

ScalingJob BatchNormJob(const Arguments& args, Inputs inputs, Outputs outputs) {
  ScalingJob job = AffineJob(args, inputs, outputs);
  job.in.mean = ReaderOf(*inputs[3]);
  job.in.variance = ReaderOf(*inputs[4]);
  job.in.epsilon = args.Float("epsilon");
  job.training = !args.Bool("is_test");
  if (job.training) {
    job.batch = {WriterOf(*outputs[1]), WriterOf(*outputs[2]),
                 WriterOf(*outputs[3]), WriterOf(*outputs[4]),
                 args.Float("momentum")};
  }
  return job;
}

ScalingGradientJob AffineGradientJob(const Arguments& args, Inputs inputs,
                                     Outputs outputs) {
  ScalingGradientPorts ports = {.dy = inputs[0]->data(),
                                .scale = ReaderOf(*inputs.back()),
                                .dx = outputs[0]->mutable_data()};
  if (args.Bool("is_learnable")) {
    ports.x = inputs[1]->data();
    ports.dscale = WriterOf(*outputs[1]);
    ports.dbias = WriterOf(*outputs[2]);
  }
  return {inputs[0]->type(), ports, {}};
}

ScalingGradientJob BatchNormGradientJob(const Arguments& args, Inputs inputs,
                                        Outputs outputs) {
  return {.type = inputs[0]->type(),
          .ports = {.x = inputs[0]->data(),
                    .dy = inputs[2]->data(),
                    .scale = ReaderOf(*inputs[1]),
                    .mean = ReaderOf(*inputs[3]),
                    .spread = ReaderOf(*inputs[4]),
                    .training = !args.Bool("is_test"),
                    .epsilon = args.Float("epsilon"),
                    .dx = outputs[0]->mutable_data(),
                    .dscale = WriterOf(*outputs[1]),
                    .dbias = WriterOf(*outputs[2])}};
}

// Checks `data`, and the named inputs that have a value for each channel.
Status CheckPerChannel(
    const Arguments& args, const TensorSpec& data,
    std::initializer_list<std::pair<const char*, TensorSpec>> parameters) {
  PF_RETURN_IF_ERROR(CheckOneFloatType({data}));
  PF_ASSIGN_OR_RETURN(const ChannelLayout layout,
                      LayOutChannels(args, data.shape));
  for (const auto& [port, spec] : parameters) {
    PF_RETURN_IF_ERROR(CheckParameterType(port, spec, data.type));
    PF_RETURN_IF_ERROR(CheckShapeIs(port, spec, {layout.channels}));
  }
  return OkStatus();
}

StatusOr<TensorSpecs> InferAffine(const Arguments& args,
                                  const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckPerChannel(
      args, inputs[0], {{"scale", inputs[1]}, {"bias", inputs[2]}}));
  // The gradient operators do not see the bias, so dBias has scale's type.
  PF_RETURN_IF_ERROR(
      CheckOneType({inputs[1], inputs[2]}).WithContext("scale and bias"));
  return TensorSpecs{inputs[0]};
}

StatusOr<TensorSpecs> InferBatchNorm(const Arguments& args,
                                     const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(InferAffine(args, inputs).status());
  PF_RETURN_IF_ERROR(CheckPerChannel(
      args, inputs[0], {{"mean", inputs[3]}, {"var", inputs[4]}}));
  const TensorSpec saved = {AccumulatorType(inputs[0].type), inputs[3].shape};
  return TensorSpecs{inputs[0], inputs[3], inputs[4], saved, saved};
}

StatusOr<TensorSpecs> InferGradients(const Arguments& args, const TensorSpec& x,
                                     const TensorSpec& scale,
                                     const TensorSpec& dy) {
  PF_RETURN_IF_ERROR(CheckPerChannel(args, x, {{"scale", scale}}));
  PF_RETURN_IF_ERROR(CheckOneType({x, dy}));
  PF_RETURN_IF_ERROR(CheckShapeIs("dY", dy, x.shape));
  return TensorSpecs{x, scale, scale};
}

StatusOr<TensorSpecs> InferAffineGradient(const Arguments& args,
                                          const TensorSpecs& inputs) {
  return InferGradients(args, inputs.end()[-2], inputs.back(), inputs[0]);
}

StatusOr<TensorSpecs> InferBatchNormGradient(const Arguments& args,
                                             const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckPerChannel(
      args, inputs[0], {{"mean", inputs[3]}, {"inv_std", inputs[4]}}));
  return InferGradients(args, inputs[0], inputs[1], inputs[2]);
}

Status CheckOrder(const Arguments& args) { return ParseOrder(args).status(); }

Status CheckBatchNormArguments(const Arguments& args) {
  const double epsilon = args.Float("epsilon");
  if (!std::isfinite(epsilon) || epsilon <= 0) {
    return InvalidArgument("argument 'epsilon' is ", epsilon,
                           "; expected a positive number");
  }
  const double momentum = args.Float("momentum");
  if (std::isnan(momentum) || momentum < 0 || momentum > 1) {
    return InvalidArgument("argument 'momentum' is ", momentum,
                           "; expected 0 to 1");
  }
  return CheckOrder(args);
}

Status CheckBatchNorm(const Arguments& args) {
  if (args.num_outputs() != (args.Bool("is_test") ? 1 : 5)) {
    return InvalidArgument("argument 'is_test' is ", args.Int("is_test"),
                           " with ", args.num_outputs(),
                           " outputs; test mode has 1 and training has 5");
  }
  return CheckBatchNormArguments(args);
}

Status CheckAffineGradient(const Arguments& args) {
  const bool learnable = args.Bool("is_learnable");
  if (args.num_inputs() != (learnable ? 3 : 2) ||
      args.num_outputs() != (learnable ? 3 : 1)) {
    return InvalidArgument(
        "expected (dY, X, scale) -> (dX, dScale, dBias) with 'is_learnable', "
        "and (dY, scale) -> dX without it");
  }
  return CheckOrder(args);
}

std::vector<std::string> AllThreeGradients(GradientBuilder& builder) {
  return {builder.InputGradient(0), builder.InputGradient(1),
          builder.InputGradient(2)};
}

Status MakeBatchNormGradient(GradientBuilder& builder) {
  const bool test = builder.args().Bool("is_test");
  builder.Emit("SpatialBNGradient",
               {builder.input(0), builder.input(1), builder.output_gradient(0),
                test ? builder.input(3) : builder.output(3),
                test ? builder.input(4) : builder.output(4)},
               AllThreeGradients(builder));
  return OkStatus();
}

Status MakeAffineGradient(GradientBuilder& builder) {
  const std::string& dy = builder.output_gradient(0);
  if (builder.args().Bool("is_learnable")) {
    builder.Emit("AffineChannelGradient",
                 {dy, builder.input(0), builder.input(1)},
                 AllThreeGradients(builder));
  } else {
    builder.Emit("AffineChannelGradient", {dy, builder.input(1)},
                 {builder.InputGradient(0)});
  }
  return OkStatus();
}

std::optional<ChannelAffine> AffineOf(const ChannelAffineQuery& query) {
  const StatusOr<Order> order = ParseOrder(query.args);
  const size_t last = query.inputs[0].shape.size() - 1;
  if (!order.ok() || query.axis != (*order == Order::kNchw ? 1 : last)) {
    return std::nullopt;
  }
  return ChannelAffine{query.parameters[0], query.parameters[1]};
}

std::optional<ChannelAffine> TestBatchNormOf(const ChannelAffineQuery& query) {
  std::optional<ChannelAffine> affine = AffineOf(query);
  if (!affine) return std::nullopt;
  for (const std::vector<double>& parameter : query.parameters) {
    if (parameter.size() != affine->scale.size()) return std::nullopt;
  }
  const std::vector<double>& mean = query.parameters[2];
  const std::vector<double>& variance = query.parameters[3];
  for (size_t c = 0; c < mean.size(); ++c) {
    affine->scale[c] /= std::sqrt(variance[c] + query.args.Float("epsilon"));
    affine->shift[c] -= mean[c] * affine->scale[c];
  }
  return affine;
}

Traits ScalingTraits(decltype(Traits::channel_affine) affine) {
  return {.layout = LayoutRule::kOrderArgument,
          .sixteen_bits = true,
          .float32_parameters = true,
          .channel_affine = affine};
}

Schema AffineSchema() {
  return {.type = "AffineChannel",
          .doc = "Computes `X * scale + bias` for each channel.",
          .inputs = {{"X", "A float tensor of rank 2 or more."},
                     {"scale",
                      "One value for each channel, of X's type. For a 16-bit X "
                      "it may be float32."},
                     {"bias", "Of scale's type and shape."}},
          .outputs = {{"Y", "Of X's type and shape. May be X."}},
          .args = {{"is_learnable", ArgType::kInt,
                    "Whether scale and bias have gradients.", 0},
                   OrderArgSpec()},
          .check = CheckOrder,
          .infer = InferAffine,
          .in_place = OverFirstInput,
          .gradient = MakeAffineGradient,
          .traits = Always(ScalingTraits(AffineOf))};
}

Schema AffineGradientSchema() {
  return {.type = "AffineChannelGradient",
          .doc = "The gradient of `AffineChannel`.",
          .inputs = {{"dY", "The gradient of Y."},
                     {"X_or_scale", "X with `is_learnable`, else scale."},
                     {"scale", "Only with `is_learnable`.", true}},
          .outputs = {{"dX", "The gradient of X. May be dY."},
                      {"dScale", "Only with `is_learnable`.", true},
                      {"dBias", "Only with `is_learnable`.", true}},
          .args = AffineSchema().args,
          .check = CheckAffineGradient,
          .infer = InferAffineGradient,
          .in_place = OverFirstInput};
}

Schema BatchNormSchema() {
  Schema schema = {
      .type = "SpatialBN",
      .doc =
          "Batch normalization: `(X - mean) / sqrt(var + epsilon) * scale + "
          "bias` for each channel. Training uses the batch's own mean and "
          "biased variance, and has all five outputs. An empty batch leaves "
          "the running statistics as they are. Gradients flow from Y to X, "
          "scale and bias only.",
      .inputs = AffineSchema().inputs,
      .outputs = {{"Y", "Of X's type and shape. May be X."},
                  {"running_mean",
                   "`momentum * mean + (1 - momentum) * batch_mean`. May be "
                   "mean.",
                   true},
                  {"running_var",
                   "Likewise, with the unbiased variance (0 for a single "
                   "value). May be var.",
                   true},
                  {"batch_mean", "In float32, or float64 if X is.", true},
                  {"batch_inv_std",
                   "`1 / sqrt(biased variance + epsilon)`, of the same type.",
                   true}},
      .args = {{.name = "is_test",
                .doc = "1 for test mode, 0 for training.",
                .required = true},
               {"epsilon", ArgType::kFloat, "Added to the variance. Positive.",
                1e-5},
               {"momentum", ArgType::kFloat,
                "The share of the running statistics that a step keeps.", 0.9},
               OrderArgSpec()},
      .check = CheckBatchNorm,
      .infer = InferBatchNorm,
      .in_place =
          [](int input, int output) {
            return OverFirstInput(input, output) ||
                   (input >= 3 && output == input - 2);
          },
      .gradient = MakeBatchNormGradient,
      .traits =
          [](const Arguments& args) {
            if (args.Bool("is_test")) return ScalingTraits(TestBatchNormOf);
            Traits traits = ScalingTraits(nullptr);
            traits.acts_as = ActsAs::kTrainingBatchNorm;
            return traits;
          }};
  schema.inputs.push_back(
      {"mean", "The running mean. It may have the types that scale may."});
  schema.inputs.push_back({"var", "The running variance, likewise."});
  return schema;
}

Schema BatchNormGradientSchema() {
  Schema schema = {
      .type = "SpatialBNGradient",
      .doc = "The gradient of `SpatialBN`.",
      .inputs = {{"X", "The forward input."},
                 {"scale", "The forward scale."},
                 {"dY", "The gradient of Y."},
                 {"mean", "batch_mean or, in test mode, mean."},
                 {"inv_std", "batch_inv_std or, in test mode, var."}},
      .outputs = {{"dX", "The gradient of X. May be dY."},
                  {"dScale", "The gradient of scale."},
                  {"dBias", "The gradient of bias."}},
      .args = BatchNormSchema().args,
      .check = CheckBatchNormArguments,
      .infer = InferBatchNormGradient,
      .in_place = [](int input, int output) {
        return input == 2 && output == 0;
      }};
  // Caffe2 asks for `is_test` on the forward operator only.
  schema.args[0].required = false;
  return schema;
}

template <auto describe>
Status Add(Registry& registry, Schema schema) {
  return AddOnBothDevices(registry, std::move(schema),
                          MakeOperator<ScalingOperator<describe>>);
}

}  // namespace

Status RegisterChannelScaling(Registry& registry) {
  PF_RETURN_IF_ERROR(Add<AffineJob>(registry, AffineSchema()));
  PF_RETURN_IF_ERROR(Add<AffineGradientJob>(registry, AffineGradientSchema()));
  PF_RETURN_IF_ERROR(Add<BatchNormJob>(registry, BatchNormSchema()));
  return Add<BatchNormGradientJob>(registry, BatchNormGradientSchema());
}

}  // namespace portafilter
