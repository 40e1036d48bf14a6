#include "operators/conv/fused_conv.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "operators/conv/shapes.h"

namespace portafilter {
namespace {

using enum ConvTensor;

struct FusedSettings {
  size_t PortOf(ConvTensor tensor) const {
    return std::ranges::find(ports, tensor) - ports.begin();
  }
  bool Has(ConvTensor tensor) const { return PortOf(tensor) < ports.size(); }

  ConvSettings conv;
  ConvSteps before, after;
  bool statistics = false;
  bool joins_frames = false;
  bool sums_batch = false;
  std::vector<ConvTensor> ports;  // What each input is.
};

StatusOr<ConvSteps> StepsArgument(const Arguments& args, const char* name) {
  if (const auto steps = ParseSteps(args.String(name))) return *steps;
  return InvalidArgument("'", name, "' is '", args.String(name),
                         "'; expected up to ", kMostSteps,
                         " steps, such as scale+shift+leaky_relu:0.2");
}

// Those between the filter and the steps' operands.
Status ListForwardPorts(const Arguments& args, FusedSettings& settings) {
  std::vector<ConvTensor>& ports = settings.ports;
  if (!args.Bool("no_bias")) ports.push_back(kBias);
  if (args.Bool("residual")) ports.push_back(kResidual);
  const int64_t joined = args.Int("joined");
  if (joined < 0 || joined > kMostJoined) {
    return InvalidArgument("'joined' is ", joined, "; expected 0 to ",
                           kMostJoined);
  }
  settings.joins_frames = joined > 0 && args.Bool("join_frames");
  if (settings.joins_frames && settings.conv.window.rank() != 3) {
    return InvalidArgument("'join_frames' needs three spatial axes");
  }
  for (int i = 0; i < joined; ++i) ports.push_back(JoinedInput(i));
  return OkStatus();
}

Status ListPorts(const Arguments& args, FusedSettings& settings) {
  std::vector<ConvTensor>& ports = settings.ports;
  ports = {settings.conv.kind.transposed ? kY : kX, kW};
  if (settings.conv.kind.gradient) {
    ports.push_back(kY);
  } else {
    PF_RETURN_IF_ERROR(ListForwardPorts(args, settings));
  }
  for (int i = 0; i < kMostSteps; ++i) {
    if (settings.before[i].has_operand()) ports.push_back(OperandBefore(i));
  }
  for (int i = 0; i < kMostSteps; ++i) {
    if (settings.after[i].has_operand()) ports.push_back(OperandAfter(i));
  }
  if (args.num_inputs() == std::ssize(ports)) return OkStatus();
  std::vector<std::string> names = {"X", "filter"};
  for (size_t i = 2; i < ports.size(); ++i) names.push_back(NameOf(ports[i]));
  return InvalidArgument("with these arguments the inputs are ",
                         StrJoin(names, ", "), "; but got ", args.num_inputs());
}

Status ReadForwardSteps(const Arguments& args, FusedSettings& settings) {
  PF_ASSIGN_OR_RETURN(settings.before, StepsArgument(args, "before"));
  if (std::ranges::any_of(settings.before, &ConvStep::is_of_gradient) ||
      std::ranges::any_of(settings.after, &ConvStep::is_of_gradient)) {
    return InvalidArgument("a slope or correlate is for FusedConvGradient");
  }
  if (std::ranges::count(settings.before, ConvStep::kAdd, &ConvStep::kind) >
      0) {
    return InvalidArgument("'before' has add, which may only be in 'after'");
  }
  return OkStatus();
}

Status CheckGradientSteps(const FusedSettings& settings) {
  if (settings.conv.outputs.input < 0) {
    return InvalidArgument("the outputs must end with dX and the statistics");
  }
  if (!EndsWithCorrelate(settings.after)) {
    return InvalidArgument("'after' must end with its one correlate");
  }
  return OkStatus();
}

StatusOr<FusedSettings> ParseFusedSettings(const Arguments& args,
                                           ConvKind kind) {
  FusedSettings settings = {.statistics = args.num_outputs() > 1,
                            .sums_batch = args.Bool("batch_statistics")};
  PF_ASSIGN_OR_RETURN(settings.conv,
                      ParseConvSettings(args, kind, /*further_outputs=*/1));
  PF_ASSIGN_OR_RETURN(settings.after, StepsArgument(args, "after"));
  PF_RETURN_IF_ERROR(kind.gradient ? CheckGradientSteps(settings)
                                   : ReadForwardSteps(args, settings));
  PF_RETURN_IF_ERROR(ListPorts(args, settings));
  return settings;
}

// The samples of a pointwise layer may as well be one long one.
Status MergeSamples(ConvProblem& problem) {
  ConvGeometry& g = problem.geometry;
  if (!g.is_pointwise() || problem.order != Order::kNhwc ||
      problem.joins_frames || DependsOnSample(problem.before) ||
      DependsOnSample(problem.after)) {
    return InvalidArgument(
        "'batch_statistics' needs a 1x1 layer in NHWC with no stride or "
        "padding, whose steps are the same for all samples");
  }
  const int64_t positions = g.batch * g.x_positions();
  g.batch = 1;
  g.axes = {ConvAxis(), ConvAxis(),
            ConvAxis{.in = positions, .out = positions}};
  return OkStatus();
}

// Returns the spec of their concatenation.
StatusOr<TensorSpec> JoinInputs(const FusedSettings& settings,
                                const TensorSpecs& inputs,
                                std::array<int64_t, kMostJoined>& joined) {
  TensorSpec whole = inputs[0];
  const Window& window = settings.conv.window;
  // InferConv refuses it.
  if (std::ssize(whole.shape) <= window.rank()) return whole;
  const bool is_last = window.order == Order::kNhwc;
  const size_t axis = whole.shape.size() - 1 -
                      (settings.joins_frames ? window.rank() - (is_last ? 0 : 1)
                                             : (is_last ? 0 : window.rank()));
  for (int i = 0; i < kMostJoined && settings.Has(JoinedInput(i)); ++i) {
    const TensorSpec& part = inputs[settings.PortOf(JoinedInput(i))];
    TensorSpec like = inputs[0];
    if (part.shape.size() > axis) like.shape[axis] = part.shape[axis];
    if (like != part || part.shape[axis] == 0 || inputs[0].shape[axis] == 0) {
      return InvalidArgument("joined input ", i, " is ", part, " and X is ",
                             inputs[0], "; only their ",
                             settings.joins_frames ? "frames" : "channels",
                             " may differ, ", "and each needs some");
    }
    joined[i] = part.shape[axis];
    whole.shape[axis] += joined[i];
  }
  return whole;
}

Status AddOperand(const ConvStep& step, ConvTensor tensor,
                  const TensorSpec& given, const TensorSpec& output,
                  ConvProblem& problem) {
  TensorSpec wanted = output;
  if (step.has_rows()) {
    const TensorAxes sizes = problem.ViewOf(tensor).sizes();
    wanted.shape = {sizes[0], sizes[1]};
    if (step.kind == ConvStep::kScale || step.kind == ConvStep::kShift) {
      wanted.shape = {sizes[1]};
    }
    if (given.type == DataType::kFloat32 && given.type != problem.type) {
      problem.form(tensor).type = wanted.type = given.type;
    }
  }
  if (given == wanted) return OkStatus();
  return InvalidArgument("the operand ", NameOf(tensor), " is ", given,
                         "; expected ", wanted);
}

StatusOr<InferredConv> InferFusedConv(const FusedSettings& settings,
                                      const TensorSpecs& inputs) {
  std::array<int64_t, kMostJoined> joined = {};
  const bool has_third = settings.conv.kind.gradient || settings.Has(kBias);
  TensorSpecs plain(inputs.begin(), inputs.begin() + (has_third ? 3 : 2));
  PF_ASSIGN_OR_RETURN(plain[0], JoinInputs(settings, inputs, joined));
  PF_ASSIGN_OR_RETURN(InferredConv conv, InferConv(settings.conv, plain));
  ConvProblem& problem = conv.problem;
  problem.residual = settings.Has(kResidual);
  problem.joined = joined;
  problem.joins_frames = settings.joins_frames;
  problem.before = settings.before;
  problem.after = settings.after;
  problem.statistics = settings.statistics;
  const auto add = [&](const ConvStep& step, ConvTensor tensor) {
    if (!settings.Has(tensor)) return OkStatus();
    return AddOperand(step, tensor, inputs[settings.PortOf(tensor)],
                      conv.outputs.back(), problem);
  };
  PF_RETURN_IF_ERROR(add({ConvStep::kAdd}, kResidual));
  for (int i = 0; i < kMostSteps; ++i) {
    PF_RETURN_IF_ERROR(add(settings.before[i], OperandBefore(i)));
    PF_RETURN_IF_ERROR(add(settings.after[i], OperandAfter(i)));
  }
  if (settings.sums_batch) PF_RETURN_IF_ERROR(MergeSamples(problem));
  const TensorView sums = problem.ViewOf(kStatistics);
  conv.outputs.push_back({sums.type(), {sums.sizes()[0], sums.sizes()[1], 2}});
  return conv;
}

class FusedConvOperator final : public Operator {
 public:
  FusedConvOperator(FusedSettings settings, ConvRunner runner)
      : settings_(std::move(settings)), runner_(std::move(runner)) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    PF_ASSIGN_OR_RETURN(const InferredConv conv,
                        InferFusedConv(settings_, inputs));
    problem_ = conv.problem;
    problem_.constant_filter = !settings_.conv.kind.gradient &&
                               constants_.contains(kW) &&
                               (!problem_.bias || constants_.contains(kBias));
    return OkStatus();
  }

  void AssumeConstant(int input) override {
    constants_.insert(settings_.ports[input]);
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const auto output = [&](int index) {
      return index < 0 ? nullptr : outputs[index]->mutable_data();
    };
    const auto [filter, bias, input] = settings_.conv.outputs;
    ConvBuffers buffers = {.out = output(std::max(input, 0)),
                           .dw = output(filter),
                           .db = output(bias)};
    if (problem_.statistics)
      buffers.statistics = outputs.back()->mutable_data();
    for (size_t i = 0; i < inputs.size(); ++i) {
      buffers.Set(settings_.ports[i], const_cast<void*>(inputs[i]->data()));
    }
    problem_.alignment = buffers.alignment();
    return runner_(context, problem_, buffers);
  }

 private:
  FusedSettings settings_;
  ConvRunner runner_;
  ConvProblem problem_;
  std::set<ConvTensor> constants_;
};

ArgSpec BatchStatisticsArgSpec() {
  return {"batch_statistics", ArgType::kInt,
          "The statistics are those of the whole batch, so that their N is 1. "
          "It is for 1x1 layers in NHWC with no stride or padding.",
          0};
}

std::vector<ArgSpec> GradientArgSpecs(ConvKind kind) {
  std::vector<ArgSpec> specs = {
      {"after", ArgType::kString,
       "Steps for each value of dX, as in `FusedConv`. Here `slope_relu`, "
       "`slope_relu6` or `slope_leaky_relu:0.2` multiplies it by the slope of "
       "the activation whose result X is. The last must be `correlate`, whose "
       "operand has X's shape.",
       "correlate"},
      BatchStatisticsArgSpec()};
  std::ranges::copy(ConvArgSpecs(kind), std::back_inserter(specs));
  return specs;
}

std::vector<ArgSpec> FusedArgSpecs(ConvKind kind) {
  using enum ArgType;
  std::vector<ArgSpec> specs = {
      {"before", kString,
       "Up to four steps, joined by `+`, for each value of the input. The "
       "padding stays zero. `scale` and `shift` have an operand of shape [C], "
       "and `sample_scale` and `sample_shift` one of [N, C]. `snake` is x + b "
       "sin(a x)^2, with a and b as [2, C]. These operands may be float32. Any "
       "pointwise activation is a step too, such as `leaky_relu:0.2`.",
       ""},
      {"after", kString,
       "Likewise for each value after `activation`. Here `add` adds an operand "
       "of Y's shape.",
       ""},
      {"joined", kInt,
       "How many further inputs, up to five, follow X along the channels.", 0},
      {"join_frames", kInt,
       "They follow it along the first of three spatial axes instead.", 0},
      {"no_bias", kInt, "Leave out the bias.", 0},
      {"residual", kInt,
       "Whether an input of Y's shape is added before `activation`.", 0},
      BatchStatisticsArgSpec()};
  std::ranges::copy_if(ConvArgSpecs(kind), std::back_inserter(specs),
                       [](const ArgSpec& spec) {
                         return !spec.name.starts_with("no_gradient");
                       });
  return specs;
}

Schema GradientPorts(ConvKind kind) {
  return {
      .type = "FusedConvGradient",
      .doc =
          "`ConvGradient` for a layer whose X comes from a norm. dX goes on "
          "through a sum and the activation, and yields the sums that "
          "`FusedNormGradient` needs. The outputs are dFilter (unless "
          "`no_gradient_to_filter`), dBias (unless `no_bias`), dX and the "
          "statistics.",
      .inputs = {{"X", "As for `ConvGradient`."},
                 {"filter", "Likewise."},
                 {"dY", "Likewise."},
                 {.name = "operands",
                  .doc = "Those of the steps.",
                  .repeated = true}},
      .outputs = {{"first", "The first gradient."},
                  {.name = "more",
                   .doc = "The others, and then [N, C, 2]: the sum of each "
                          "channel of dX, and that of its products with the "
                          "last operand. It is float32 unless dX is float64.",
                   .repeated = true}},
      .args = GradientArgSpecs(kind),
      .accumulates = [kind](const Arguments& args, int output) {
        const auto settings = ParseFusedSettings(args, kind);
        return settings.ok() && settings->conv.accumulate &&
               output < settings->conv.outputs.input;
      }};
}

Schema ForwardPorts(ConvKind kind) {
  const std::string base = kind.transposed ? "ConvTranspose" : "Conv";
  return {
      .type = "Fused" + base,
      .doc = StrCat(
          "`", base,
          "` with no gradient, and with a concatenation and element-wise "
          "steps around it. Y is `after(activation(",
          base, "(before(X, joined...)) + bias + residual))`."),
      .inputs = {{"X", StrCat("As for `", base, "`.")},
                 {"filter", "Likewise, over the channels of all the inputs."},
                 {.name = "more",
                  .doc = "The bias, the residual, the joined inputs, and the "
                         "operands of the steps, in that order.",
                  .optional = true,
                  .repeated = true}},
      .outputs = {{"Y", "M channels, in X's order and type."},
                  {.name = "statistics",
                   .doc =
                       "[N, M, 2]: the sum of each channel of Y, and that of "
                       "its squares. It is float32 unless Y is float64.",
                   .optional = true}},
      .args = FusedArgSpecs(kind)};
}

}  // namespace

Schema FusedConvSchema(ConvKind kind) {
  Schema schema = kind.gradient ? GradientPorts(kind) : ForwardPorts(kind);
  schema.check = [kind](const Arguments& args) {
    return ParseFusedSettings(args, kind).status();
  };
  schema.infer = [kind](const Arguments& args,
                        const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
    PF_ASSIGN_OR_RETURN(const FusedSettings settings,
                        ParseFusedSettings(args, kind));
    PF_ASSIGN_OR_RETURN(InferredConv conv, InferFusedConv(settings, inputs));
    return std::move(conv.outputs);
  };
  schema.traits = Always({.engines = {"CUDNN"}});
  return schema;
}

StatusOr<ConvProblem> FusedConvProblem(const Arguments& args, ConvKind kind,
                                       const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const FusedSettings settings,
                      ParseFusedSettings(args, kind));
  PF_ASSIGN_OR_RETURN(const InferredConv conv,
                      InferFusedConv(settings, inputs));
  return conv.problem;
}

OperatorFactory FusedConvFactory(
    ConvKind kind, ConvRunner (*make_runner)(const ConvSettings&)) {
  return [=](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
    PF_ASSIGN_OR_RETURN(const FusedSettings settings,
                        ParseFusedSettings(args, kind));
    return std::make_unique<FusedConvOperator>(settings,
                                               make_runner(settings.conv));
  };
}

}  // namespace portafilter
