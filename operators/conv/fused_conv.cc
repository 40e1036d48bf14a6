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
  std::vector<ConvTensor> ports;  // What each input is.
};

StatusOr<ConvSteps> StepsArgument(const Arguments& args, const char* name) {
  if (const auto steps = ParseSteps(args.String(name))) return *steps;
  return InvalidArgument("'", name, "' is '", args.String(name),
                         "'; expected up to ", kMostSteps,
                         " steps, such as scale+shift+leaky_relu:0.2");
}

Status ListPorts(const Arguments& args, FusedSettings& settings) {
  std::vector<ConvTensor>& ports = settings.ports;
  ports = {settings.conv.kind.transposed ? kY : kX, kW};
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

StatusOr<FusedSettings> ParseFusedSettings(const Arguments& args,
                                           ConvKind kind) {
  FusedSettings settings = {.statistics = args.num_outputs() > 1};
  PF_ASSIGN_OR_RETURN(settings.conv, ParseConvSettings(args, kind));
  PF_ASSIGN_OR_RETURN(settings.before, StepsArgument(args, "before"));
  PF_ASSIGN_OR_RETURN(settings.after, StepsArgument(args, "after"));
  if (std::ranges::count(settings.before, ConvStep::kAdd, &ConvStep::kind) >
      0) {
    return InvalidArgument("'before' has add, which may only be in 'after'");
  }
  PF_RETURN_IF_ERROR(ListPorts(args, settings));
  return settings;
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
  TensorSpecs plain(inputs.begin(),
                    inputs.begin() + (settings.Has(kBias) ? 3 : 2));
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
                      conv.outputs[0], problem);
  };
  PF_RETURN_IF_ERROR(add({ConvStep::kAdd}, kResidual));
  for (int i = 0; i < kMostSteps; ++i) {
    PF_RETURN_IF_ERROR(add(settings.before[i], OperandBefore(i)));
    PF_RETURN_IF_ERROR(add(settings.after[i], OperandAfter(i)));
  }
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
    problem_.constant_filter = constants_.contains(kW) &&
                               (!problem_.bias || constants_.contains(kBias));
    return OkStatus();
  }

  void AssumeConstant(int input) override {
    constants_.insert(settings_.ports[input]);
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    ConvBuffers buffers = {.out = outputs[0]->mutable_data()};
    if (problem_.statistics) buffers.statistics = outputs[1]->mutable_data();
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
       "Whether an input of Y's shape is added before `activation`.", 0}};
  std::ranges::copy_if(ConvArgSpecs(kind), std::back_inserter(specs),
                       [](const ArgSpec& spec) {
                         return !spec.name.starts_with("no_gradient");
                       });
  return specs;
}

}  // namespace

Schema FusedConvSchema(ConvKind kind) {
  const std::string base = kind.transposed ? "ConvTranspose" : "Conv";
  return {
      .type = "Fused" + base,
      .doc = StrCat("`", base,
                    "` for inference, with a concatenation and element-wise "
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
      .args = FusedArgSpecs(kind),
      .check =
          [kind](const Arguments& args) {
            return ParseFusedSettings(args, kind).status();
          },
      .infer = [kind](const Arguments& args,
                      const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
        PF_ASSIGN_OR_RETURN(const FusedSettings settings,
                            ParseFusedSettings(args, kind));
        PF_ASSIGN_OR_RETURN(InferredConv conv,
                            InferFusedConv(settings, inputs));
        return std::move(conv.outputs);
      },
      .traits = Always({.engines = {"CUDNN"}})};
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
