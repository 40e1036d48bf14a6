#include "operators/conv/settings.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "core/shape.h"
#include "operators/conv/policy_arguments.h"

namespace portafilter {
namespace {

constexpr int kCudnnStates = 4;

void Append(std::vector<ArgSpec>& specs, const std::vector<ArgSpec>& more) {
  specs.insert(specs.end(), more.begin(), more.end());
}

std::vector<std::string_view> ActivationNames() {
  std::vector<std::string_view> names(kActivations.size());
  std::ranges::transform(kActivations, names.begin(), &ActivationFacts::name);
  return names;
}

Status ParseAdj(const Arguments& args, ConvSettings& settings) {
  const Window& window = settings.window;
  if (window.legacy_pad == LegacyPad::kCaffePooling) {
    return InvalidArgument("'legacy_pad' 3 is not defined for ConvTranspose");
  }
  PF_ASSIGN_OR_RETURN(settings.adj,
                      ParseAxisValues(args, "adj", window.rank(), 0));
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (settings.adj[axis] >
        std::max(window.stride[axis], window.dilation[axis] - 1)) {
      return InvalidArgument(
          "'adj' is ", settings.adj[axis], "; expected at most the stride (",
          window.stride[axis], ") or less than the dilation");
    }
  }
  const std::span<const int64_t> sizes = args.Ints("output_shape");
  if (!sizes.empty() && std::ssize(sizes) != window.rank()) {
    return InvalidArgument("'output_shape' has ", sizes.size(),
                           " values; expected ", window.rank());
  }
  settings.output_shape.assign(sizes.begin(), sizes.end());
  return CheckShape(sizes).WithContext("'output_shape'");
}

StatusOr<GradientOutputs> ParseGradientOutputs(const Arguments& args,
                                               int count) {
  GradientOutputs outputs;
  std::vector<std::string> names;
  if (!args.Bool("no_gradient_to_filter")) {
    outputs.filter = static_cast<int>(names.size());
    names.emplace_back("the filter's gradient");
  }
  if (!args.Bool("no_bias")) {
    outputs.bias = static_cast<int>(names.size());
    names.emplace_back("the bias's gradient");
  }
  const int parameters = static_cast<int>(names.size());
  if (count == parameters + 1) outputs.input = parameters;
  if (count == parameters || outputs.input >= 0) return outputs;
  names.emplace_back("optionally the input's gradient");
  return InvalidArgument(
      "with no_bias=", args.Int("no_bias"),
      " and no_gradient_to_filter=", args.Int("no_gradient_to_filter"),
      " the outputs are ", StrJoin(names, ", "), "; but got ", count);
}

Status ParseGradientSettings(const Arguments& args, int outputs,
                             ConvSettings& settings) {
  if (settings.activation != Activation::kIdentity) {
    return InvalidArgument(
        "'activation' belongs to the forward operator; its gradient maker "
        "emits a ConvActivationGradient before this one");
  }
  PF_ASSIGN_OR_RETURN(settings.outputs, ParseGradientOutputs(args, outputs));
  settings.accumulate = args.Bool("accumulate");
  settings.scale = static_cast<float>(args.Float("scale"));
  if (!std::isfinite(settings.scale)) {
    return InvalidArgument("'scale' is ", settings.scale,
                           "; expected a finite number");
  }
  return OkStatus();
}

}  // namespace

std::vector<ArgSpec> ConvArgSpecs(ConvKind kind) {
  using enum ArgType;
  std::vector<ArgSpec> specs = WindowArgSpecs();
  if (kind.transposed) {
    Append(specs, AxisArgSpecs("adj",
                               "Positions added at the tail of each axis of "
                               "the output: at most the stride, or less than "
                               "the dilation; 0 by default."));
    specs.push_back({"output_shape", kInts,
                     "The output's spatial sizes, from which the pads then "
                     "follow as in ONNX."});
  }
  specs.push_back({"group", kInt,
                   "The number of groups. It divides both channel counts.", 1});
  specs.push_back(
      {"activation", kString,
       kind.gradient
           ? "Must be `identity`: ConvActivationGradient handles the others."
           : StrCat("Applied after the bias: `",
                    StrJoin(ActivationNames(), "`, `"),
                    "`. The last two are over the channels of each position."),
       "identity"});
  specs.push_back({"activation_alpha", kFloat,
                   "The slope of `leaky_relu` below zero.", kUsualAlpha});
  specs.push_back({"no_gradient_to_filter", kInt,
                   "Leave out the filter's gradient, as for a frozen layer.",
                   0});
  specs.push_back({"no_gradient_to_input", kInt,
                   "Has the gradient maker leave out the input's gradient.",
                   0});
  if (kind.gradient) {
    Append(specs,
           {{"no_bias", kInt, "Leave out the bias's gradient.", 0},
            {"accumulate", kInt,
             "Add to the filter's and the bias's gradients, rather than "
             "overwrite them. A blob that does not exist yet counts as zeros.",
             0},
            {"scale", kNumber,
             "Multiplies the filter's and the bias's new gradients.", 1.0}});
  }
  Append(specs, PolicyArgSpecs(kind.transposed));
  return specs;
}

StatusOr<Activation> ParseActivation(const Arguments& args, const char* kind,
                                     const char* alpha) {
  const std::string name = args.String(kind);
  const std::optional<Activation::Kind> found = FindActivation(ToLower(name));
  if (!found) {
    return InvalidArgument("'", kind, "' is '", name, "'; expected one of ",
                           StrJoin(ActivationNames(), ", "));
  }
  if (!kActivations[*found].has_alpha) return Activation(*found);
  const auto slope = static_cast<float>(args.Float(alpha));
  if (std::isfinite(slope)) return Activation(*found, slope);
  return InvalidArgument("'", alpha, "' is ", slope,
                         "; expected a finite number");
}

StatusOr<ConvSettings> ParseConvSettings(const Arguments& args, ConvKind kind,
                                         int further_outputs) {
  ConvSettings settings = {.kind = kind, .groups = args.Int("group")};
  PF_ASSIGN_OR_RETURN(settings.window, ParseWindow(args));
  if (kind.transposed) PF_RETURN_IF_ERROR(ParseAdj(args, settings));
  if (settings.groups < 1) {
    return InvalidArgument("'group' is ", settings.groups,
                           "; expected at least 1");
  }
  PF_ASSIGN_OR_RETURN(settings.activation,
                      ParseActivation(args, "activation", "activation_alpha"));
  if (kind.gradient) {
    PF_RETURN_IF_ERROR(ParseGradientSettings(
        args, args.num_outputs() - further_outputs, settings));
  }
  PF_ASSIGN_OR_RETURN(settings.policy, ParsePolicy(args));
  const int64_t state = args.Int("cudnn_state");
  if (state < 0 || state >= kCudnnStates) {
    return InvalidArgument("'cudnn_state' is ", state, "; expected 0 to ",
                           kCudnnStates - 1);
  }
  settings.cudnn_state = static_cast<int>(state);
  return settings;
}

}  // namespace portafilter
