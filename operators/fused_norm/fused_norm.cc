#include "operators/fused_norm/fused_norm.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/gradient.h"
#include "operators/common/definition.h"
#include "operators/common/parameters.h"
#include "operators/conv/settings.h"
#include "operators/fused_norm/forward_job.h"
#include "operators/fused_norm/gradient_job.h"
#include "operators/normalization/channels.h"

namespace portafilter {
namespace {

constexpr int kResidualPort = 3;
// The gradient's inputs that are always there.
constexpr int kGradientPorts = 4;

// Without the sums, which come last.
int CountInputs(const Arguments& args) {
  return args.num_inputs() - (args.Bool("has_sums") ? 1 : 0);
}

bool HasResidual(const Arguments& args) {
  return CountInputs(args) > kResidualPort;
}

GivenSums SumsIn(const Arguments& args, const NormLayout& layout,
                 Inputs inputs) {
  if (!args.Bool("has_sums")) return {};
  return {inputs.back()->data(),
          inputs.back()->shape()[0] / layout.shape.samples};
}

StatusOr<Activation> ActivationOf(const Arguments& args) {
  return ParseActivation(args, "activation", "activation_alpha");
}

StatusOr<NormLayout> LayOut(const Arguments& args, const Shape& shape) {
  if (shape.size() < 2 || NumElements(shape) == 0) {
    return InvalidArgument("X has shape ", ShapeToString(shape),
                           "; expected a batch axis and a channel axis, and "
                           "values to take a mean of");
  }
  const int64_t channels = shape.back();
  const int64_t groups = args.Int("group");
  if (groups > 0 && channels % groups != 0) {
    return InvalidArgument("argument 'group' is ", groups,
                           ", which does not divide the ", channels,
                           " channels");
  }
  const int64_t samples = groups == 0 ? 1 : shape[0];
  return NormLayout{
      {samples, NumElements(shape) / samples / channels, channels},
      groups == 0 ? 1 : channels / groups,
      args.Float("epsilon")};
}

TensorSpec StatisticsSpec(DataType type, const NormLayout& layout) {
  return {AccumulatorType(type),
          {layout.shape.samples, layout.shape.channels,
           PlaneStatistics<float>::kValues}};
}

TensorSpec WorkspaceSpec(const NormLayout& layout) {
  return {DataType::kFloat64, {layout.WorkspacePairs(), 2}};
}

Status CheckIs(std::string_view port, const TensorSpec& spec,
               const TensorSpec& expected) {
  if (spec == expected) return OkStatus();
  return InvalidArgument(port, " is ", spec, "; expected ", expected);
}

Status CheckSums(const TensorSpec& sums, const TensorSpec& x,
                 const NormLayout& layout) {
  const bool of_batch =
      !sums.shape.empty() && sums.shape[0] == 1 && layout.shape.samples == 1;
  return CheckIs("sums", sums,
                 {AccumulatorType(x.type),
                  {of_batch ? 1 : x.shape[0], layout.shape.channels, 2}});
}

// Both operators start with X and scale, and may end with sums.
StatusOr<NormLayout> CheckFirstInputs(const Arguments& args,
                                      const TensorSpecs& inputs) {
  const TensorSpec& x = inputs[0];
  PF_RETURN_IF_ERROR(CheckOneFloatType({x}));
  PF_ASSIGN_OR_RETURN(const NormLayout layout, LayOut(args, x.shape));
  PF_RETURN_IF_ERROR(CheckParameterType("scale", inputs[1], x.type));
  PF_RETURN_IF_ERROR(CheckShapeIs("scale", inputs[1], {x.shape.back()}));
  if (args.Bool("has_sums"))
    PF_RETURN_IF_ERROR(CheckSums(inputs.back(), x, layout));
  return layout;
}

StatusOr<TensorSpecs> Infer(const Arguments& args, const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const NormLayout layout, CheckFirstInputs(args, inputs));
  const TensorSpec& x = inputs[0];
  PF_RETURN_IF_ERROR(CheckIs("bias", inputs[2], inputs[1]));
  if (HasResidual(args)) {
    PF_RETURN_IF_ERROR(CheckIs("the residual", inputs[kResidualPort], x));
  }
  return TensorSpecs{x, StatisticsSpec(x.type, layout), WorkspaceSpec(layout)};
}

StatusOr<TensorSpecs> InferGradient(const Arguments& args,
                                    const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const NormLayout layout, CheckFirstInputs(args, inputs));
  const TensorSpec& x = inputs[0];
  PF_RETURN_IF_ERROR(
      CheckIs("statistics", inputs[2], StatisticsSpec(x.type, layout)));
  for (int i = kGradientPorts - 1; i < CountInputs(args); ++i) {
    PF_RETURN_IF_ERROR(CheckIs("Y or its gradient", inputs[i], x));
  }
  return TensorSpecs{x, inputs[1], inputs[1], WorkspaceSpec(layout), x};
}

StatusOr<TensorSpecs> InferStatistics(const Arguments& args,
                                      const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(TensorSpecs outputs, Infer(args, inputs));
  outputs.erase(outputs.begin());
  return outputs;
}

Status CheckArguments(const Arguments& args, bool has_residual) {
  if (args.Int("group") < 0) {
    return InvalidArgument("argument 'group' is ", args.Int("group"),
                           "; expected 0 or more");
  }
  PF_ASSIGN_OR_RETURN(const Activation activation, ActivationOf(args));
  const ActivationFacts facts = FactsOf(activation);
  if (std::ranges::count(kNormActivations, activation.kind) == 0) {
    return Unsupported("it has no activation '", facts.name, "'");
  }
  if (has_residual && facts.needs_argument) {
    return Unsupported(
        "after a residual, the slope must follow from Y, and "
        "that of this '",
        facts.name, "' does not");
  }
  return CheckEpsilon(args);
}

// For an operator that has at most that many inputs besides the sums.
template <int kMostInputs>
Status CheckForward(const Arguments& args) {
  if (CountInputs(args) < kResidualPort || CountInputs(args) > kMostInputs) {
    return InvalidArgument(
        "the sums are the last input if, and only if, 'has_sums' is 1");
  }
  return CheckArguments(args, HasResidual(args));
}

Status CheckGradient(const Arguments& args) {
  const bool has_residual = args.Bool("has_residual");
  const int further = CountInputs(args) - kGradientPorts;
  if (args.Bool("has_sums") &&
      (further != 0 || ToLower(args.String("activation")) != "identity")) {
    return InvalidArgument(
        "with 'has_sums', dY has been through the activation, and the sums "
        "are the fifth and last input");
  }
  if (further < (has_residual ? 1 : 0) || further > (has_residual ? 2 : 1)) {
    return InvalidArgument(
        "Y is an input if, and only if, 'has_residual' is 1");
  }
  if ((further > 0) != (args.num_outputs() == 5)) {
    return InvalidArgument(
        "dZ is an output if, and only if, Y or a second term is an input");
  }
  return CheckArguments(args, has_residual);
}

SumPair* PairsIn(Tensor& workspace) {
  return static_cast<SumPair*>(workspace.mutable_data());
}

// For FusedNormStatistics too, whose outputs lack the first.
Status RunForward(const Arguments& args, const Context& context, Inputs inputs,
                  Outputs outputs) {
  const Tensor& x = *inputs[0];
  PF_ASSIGN_OR_RETURN(const NormLayout layout, LayOut(args, x.shape()));
  PF_ASSIGN_OR_RETURN(const Activation activation, ActivationOf(args));
  return RunJob(
      context,
      FusedNormJob{
          .type = x.type(),
          .layout = layout,
          .activation = activation,
          .x = x.data(),
          .scale = ReaderOf(*inputs[1]),
          .bias = ReaderOf(*inputs[2]),
          .residual =
              HasResidual(args) ? inputs[kResidualPort]->data() : nullptr,
          .y = outputs.size() == 3 ? outputs[0]->mutable_data() : nullptr,
          .statistics = outputs.end()[-2]->mutable_data(),
          .workspace = PairsIn(*outputs.back()),
          .given = SumsIn(args, layout, inputs)});
}

Status RunGradient(const Arguments& args, const Context& context, Inputs inputs,
                   Outputs outputs) {
  const Tensor& x = *inputs[0];
  PF_ASSIGN_OR_RETURN(const NormLayout layout, LayOut(args, x.shape()));
  PF_ASSIGN_OR_RETURN(const Activation activation, ActivationOf(args));
  const bool has_y = args.Bool("has_residual");
  const bool has_other = CountInputs(args) > kGradientPorts + (has_y ? 1 : 0);
  return RunJob(
      context,
      FusedNormGradientJob{
          .type = x.type(),
          .layout = layout,
          .activation = activation,
          .x = x.data(),
          .statistics = inputs[2]->data(),
          .dy = inputs[3]->data(),
          .y = has_y ? inputs[kGradientPorts]->data() : nullptr,
          .other_dy = has_other ? inputs.back()->data() : nullptr,
          .dx = outputs[0]->mutable_data(),
          .dscale = WriterOf(*outputs[1]),
          .dbias = WriterOf(*outputs[2]),
          .workspace = PairsIn(*outputs[3]),
          .dz = has_y || has_other ? outputs[4]->mutable_data() : nullptr,
          .given = SumsIn(args, layout, inputs)});
}

Status MakeGradient(GradientBuilder& builder) {
  std::vector<std::string> inputs = {builder.input(0), builder.input(1),
                                     builder.output(1),
                                     builder.output_gradient(0)};
  std::vector<std::string> outputs = {
      builder.InputGradient(0), builder.InputGradient(1),
      builder.InputGradient(2), builder.Temporary("workspace")};
  const bool has_residual = HasResidual(builder.args());
  if (has_residual) {
    inputs.push_back(builder.output(0));
    outputs.push_back(builder.InputGradient(kResidualPort));
  }
  builder.Emit("FusedNormGradient", inputs, outputs)
      .Remove("has_sums")
      .SetInt("has_residual", has_residual ? 1 : 0);
  return OkStatus();
}

}  // namespace

Status RegisterFusedNorm(Registry& registry) {
  const Port workspace = {"workspace", "Scratch memory, in float64."};
  const Port sums = {"sums",
                     "With `has_sums`, the last input: the statistics of the "
                     "`FusedConv` that made X. They save a pass over it.",
                     true};
  const Schema forward = {
      .type = "FusedNorm",
      .doc =
          "Computes `activation(norm(X) * scale + bias + residual)` for "
          "training, with the norm's own mean and biased variance. It is "
          "fastest in 16 bits, on channels in multiples of 8 and addresses "
          "in multiples of 16. Its bits repeat from run to run.",
      .inputs = {{"X", "A channels-last float tensor that is not empty."},
                 {"scale",
                  "One value for each channel, of X's type. For a 16-bit X it "
                  "may be float32."},
                 {"bias", "Of scale's type and shape."},
                 {"residual", "Of X's type and shape.", true},
                 sums},
      .outputs = {{"Y", "Of X's type and shape."},
                  {"statistics",
                   "[N, C, 4], or [1, C, 4] for a batch norm: the mean, the "
                   "variance, and what X is multiplied by and has added. In "
                   "float32, or float64 if X is."},
                  workspace},
      .args = {{"group", ArgType::kInt,
                "The number of groups in each sample. With 0 it is a batch "
                "norm.",
                0},
               EpsilonArgSpec(),
               {"activation", ArgType::kString,
                "`identity`, `relu`, `relu6` or `leaky_relu`. Without a "
                "residual, also `silu`, `gelu` or `hardswish`.",
                "identity"},
               {"activation_alpha", ArgType::kFloat,
                "The slope of `leaky_relu` below zero. After a residual it may "
                "not be negative.",
                kUsualAlpha},
               {"has_sums", ArgType::kInt,
                "Whether a convolution has found the sums.", 0}},
      .check = CheckForward<kResidualPort + 1>,
      .infer = Infer,
      .gradient = MakeGradient,
      .traits = Always({.acts_as = ActsAs::kFusedNorm})};
  const Schema statistics = {
      .type = "FusedNormStatistics",
      .doc = "`FusedNorm` without Y, for a host that applies the norm itself.",
      .inputs = {forward.inputs[0], forward.inputs[1], forward.inputs[2], sums},
      .outputs = {forward.outputs.begin() + 1, forward.outputs.end()},
      .args = forward.args,
      .check = CheckForward<kResidualPort>,
      .infer = InferStatistics};
  Schema gradient = {
      .type = "FusedNormGradient",
      .doc = "The gradient of `FusedNorm`.",
      .inputs = {{"X", "The forward input."},
                 {"scale", "The forward scale."},
                 {"statistics", "The forward output."},
                 {"dY", "The gradient of Y."},
                 {"Y_or_dY2",
                  "Y with `has_residual`. With `has_sums`, the statistics of "
                  "the `FusedConvGradient` that made dY and correlated it with "
                  "X. Otherwise a second term of dY.",
                  true},
                 {"dY2", "With `has_residual`, a second term of dY.", true}},
      .outputs = {{"dX", "The gradient of X."},
                  {"dScale", "The gradient of scale."},
                  {"dBias", "The gradient of bias."},
                  workspace,
                  {"dZ",
                   "With Y or a second term: the gradient of the "
                   "activation's argument, and so of the residual.",
                   true}},
      .args = forward.args,
      .check = CheckGradient,
      .infer = InferGradient,
      .traits = Always({.acts_as = ActsAs::kFusedNormGradient})};
  gradient.args.push_back(
      {"has_residual", ArgType::kInt, "Whether `FusedNorm` had one.", 0});
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, forward, Stateless(RunForward)));
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, statistics, Stateless(RunForward)));
  return AddOnBothDevices(registry, std::move(gradient),
                          Stateless(RunGradient));
}

}  // namespace portafilter
