#include "operators/conv/schemas.h"

#include <string>
#include <vector>

#include "core/gradient.h"
#include "operators/conv/shapes.h"

namespace portafilter {
namespace {

// Returns the blob with the gradient before the activation.
std::string EmitActivationGradient(const ConvSettings& settings,
                                   GradientBuilder& builder) {
  if (settings.activation == Activation::kIdentity) {
    return builder.output_gradient(0);
  }
  std::string value = builder.output(0);
  if (FactsOf(settings.activation).needs_argument) {
    std::vector<std::string> inputs(builder.args().num_inputs());
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = builder.input(static_cast<int>(i));
    }
    value = builder.Temporary("preactivation");
    builder.Emit(builder.args().type(), inputs, {value}).Remove("activation");
  }
  std::string gradient = builder.Temporary("linear");
  ArgumentEditor editor =
      builder.Emit("ConvActivationGradient",
                   {value, builder.output_gradient(0)}, {gradient});
  editor.RemoveAll()
      .SetString("function", builder.args().String("activation"))
      .SetInt("channel_axis", settings.window.order == Order::kNhwc
                                  ? -1
                                  : -1 - settings.window.rank());
  if (FactsOf(settings.activation).has_alpha) {
    editor.SetFloat("alpha", settings.activation.alpha);
  }
  return gradient;
}

Status MakeGradient(ConvKind kind, GradientBuilder& builder) {
  const Arguments& args = builder.args();
  PF_ASSIGN_OR_RETURN(const ConvSettings settings,
                      ParseConvSettings(args, kind));
  const bool has_bias = args.num_inputs() > 2;
  std::vector<std::string> outputs;
  if (!args.Bool("no_gradient_to_filter")) {
    outputs.push_back(builder.InputGradient(1));
  }
  if (has_bias) outputs.push_back(builder.InputGradient(2));
  if (!args.Bool("no_gradient_to_input")) {
    outputs.push_back(builder.InputGradient(0));
  }
  if (outputs.empty()) return OkStatus();

  const std::string gradient = EmitActivationGradient(settings, builder);
  if (args.num_inputs() > 3) builder.ReuseAsInputGradient(3, gradient);
  ArgumentEditor editor =
      builder.Emit(args.type() + "Gradient",
                   {builder.input(0), builder.input(1), gradient}, outputs);
  editor.Remove("activation").Remove("activation_alpha").Remove("no_bias");
  if (!has_bias) editor.SetInt("no_bias", 1);
  return OkStatus();
}

// A forced solver or algorithm may not take the other order.
bool IsForced(const Arguments& args) {
  return args.Has("solver") || args.Has("force_algo") ||
         args.Has("force_algo_fwd") || args.Has("force_algo_wgrad") ||
         args.Has("force_algo_dgrad");
}

Traits TraitsOf(ConvKind kind, const Arguments& args) {
  if (kind.gradient) {
    return {.engines = {"CUDNN"},
            .acts_as = kind.transposed || IsForced(args)
                           ? ActsAs::kNothing
                           : ActsAs::kConvGradient};
  }
  return {.layout =
              IsForced(args) ? LayoutRule::kFixed : LayoutRule::kOrderArgument,
          .image_inputs = {0, 3},
          .sixteen_bits = true,
          .layer = kind.transposed ? LayerKind::kTransposedConvolution
                                   : LayerKind::kConvolution,
          .engines = {"CUDNN"}};
}

std::string Documentation(ConvKind kind) {
  if (kind.gradient) {
    return StrCat(
        "The gradients of ", kind.transposed ? "ConvTranspose" : "Conv",
        ". It takes the forward operator's arguments. The outputs are dFilter "
        "(unless `no_gradient_to_filter`), dBias (unless `no_bias`) and, if "
        "one more is named, dX.");
  }
  if (kind.transposed) {
    return "Transposed convolution over 1 to 3 spatial axes. On each, `out = "
           "(in - 1) * stride + dilation * (kernel - 1) + 1 + adj - head - "
           "tail`. SAME and VALID both mean no padding.";
  }
  return "Convolution (cross-correlation) over 1 to 3 spatial axes. On each, "
         "`out = floor((in + head + tail - dilation * (kernel - 1) - 1) / "
         "stride) + 1`. The length of the kernel sets the rank, not the alias.";
}

}  // namespace

Schema ConvSchema(ConvKind kind) {
  const std::string base = kind.transposed ? "ConvTranspose" : "Conv";
  const std::string suffix = kind.gradient ? "Gradient" : "";
  Schema schema = {
      .type = base + suffix,
      .aliases = {base + "1D" + suffix, base + "2D" + suffix,
                  base + "3D" + suffix},
      .doc = Documentation(kind),
      .inputs = {{"X",
                  "N, C, spatial... in NCHW; N, spatial..., C in NHWC. N may "
                  "be 0 or left out. Any float type, the same for all inputs."},
                 {"filter",
                  kind.transposed
                      ? "C, M/group, kernel... in NCHW; C, kernel..., M/group "
                        "in NHWC."
                      : "M, C/group, kernel... in NCHW; M, kernel..., C/group "
                        "in NHWC."}},
      .args = ConvArgSpecs(kind),
      .check =
          [kind](const Arguments& args) {
            return ParseConvSettings(args, kind).status();
          },
      .infer = [kind](const Arguments& args,
                      const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
        PF_ASSIGN_OR_RETURN(const ConvSettings settings,
                            ParseConvSettings(args, kind));
        PF_ASSIGN_OR_RETURN(InferredConv conv, InferConv(settings, inputs));
        return std::move(conv.outputs);
      },
      .traits = [kind](const Arguments& args) { return TraitsOf(kind, args); }};
  if (kind.gradient) {
    schema.inputs.push_back({"dY", "The gradient of the forward output."});
    schema.outputs = {
        {"dFilter", "Shaped like the filter."},
        {.name = "dBias", .doc = "M values.", .optional = true},
        {.name = "dX", .doc = "Shaped like X.", .optional = true}};
    schema.accumulates = [kind](const Arguments& args, int output) {
      const StatusOr<ConvSettings> settings = ParseConvSettings(args, kind);
      return settings.ok() && settings->accumulate &&
             output != settings->outputs.input;
    };
  } else {
    schema.inputs.push_back(
        {.name = "bias", .doc = "M values.", .optional = true});
    schema.inputs.push_back(
        {.name = "residual",
         .doc = "Of Y's shape. It is added before the activation.",
         .optional = true});
    schema.outputs = {{"Y", "M channels, in X's order and type."}};
    schema.gradient = [kind](GradientBuilder& builder) {
      return MakeGradient(kind, builder);
    };
  }
  return schema;
}

}  // namespace portafilter
