#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "core/argument_editor.h"
#include "graph/inference.h"
#include "graph/passes/passes.h"
#include "graph/passes/readers.h"
#include "graph/passes/rewriter.h"
#include "operators/conv/settings.h"
#include "operators/conv/steps.h"

namespace portafilter {
namespace {

// FusedNorm's port, and then its gradient's.
constexpr size_t kResidual = 3;
constexpr size_t kStatistics = 2;
constexpr size_t kGradient = 3;
constexpr size_t kArgumentGradient = 4;

// The step that gives the gradient of the norm's result before its activation.
std::optional<ConvStep> SlopeOf(const Node& norm) {
  const StatusOr<Activation> activation =
      ParseActivation(norm.args, "activation", "activation_alpha");
  if (!activation.ok()) return std::nullopt;
  if (*activation == Activation::kIdentity) return ConvStep();
  if (!HasSlopeStep(*activation)) return std::nullopt;
  return ConvStep{ConvStep::kSlope, *activation};
}

// Each node keeps its place.
class SumMover {
 public:
  explicit SumMover(Graph& graph)
      : graph_(graph),
        readers_(graph),
        nodes_(graph.nodes().begin(), graph.nodes().end()) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      for (const ValueId id : nodes_[i]->outputs) writers_[id] = i;
    }
  }

  Status Run() {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = graph_.nodes()[i];
      if (node.traits.acts_as == ActsAs::kFusedNorm && Suits(node)) {
        PF_RETURN_IF_ERROR(MoveForward(i));
      } else if (node.traits.acts_as == ActsAs::kFusedNormGradient &&
                 Suits(node)) {
        PF_RETURN_IF_ERROR(MoveBackward(i));
      }
    }
    std::vector<Node> kept;
    for (std::optional<Node>& node : nodes_) {
      if (node) kept.push_back(*std::move(node));
    }
    graph_.SetNodes(std::move(kept));
    return OkStatus();
  }

 private:
  bool Suits(const Node& norm) const {
    const ValueType& x = graph_.type(norm.inputs[0]);
    return x.IsComplete() && SizeOf(*x.element) == 2 &&
           !norm.args.Bool("has_sums") && !IsPinned(norm.inputs[0]);
  }

  bool IsPinned(ValueId id) const { return graph_.value(id).IsPinned(); }

  bool IsPrivate(ValueId id) const {
    return readers_.All(id).size() == 1 && !graph_.value(id).IsVisible();
  }

  // The index of its writer, or -1 for an input.
  int64_t PlaceOf(ValueId id) const {
    const auto found = writers_.find(id);
    return found == writers_.end() ? -1 : static_cast<int64_t>(found->second);
  }

  // As it now stands, or null.
  const Node* WriterOf(ValueId id) const {
    const int64_t place = PlaceOf(id);
    return place < 0 || !nodes_[place] ? nullptr : &*nodes_[place];
  }

  bool IsChannelsLast(const Node& conv) const {
    return !conv.IsChannelsFirst() && HasBatchAxis(graph_, conv);
  }

  ValueId AddSums(const Node& norm) {
    return graph_.AddValue(
        {.name = graph_.NewName(graph_.value(norm.outputs[0]).name + "_sums")});
  }

  // With the sums of the whole batch if it can: the schema knows which layers
  // it takes.
  StatusOr<Node> MakeLayer(const OperatorDef& def, const Node& norm,
                           const std::vector<ValueId>& inputs,
                           std::vector<ValueId> outputs) {
    outputs.push_back(AddSums(norm));
    if (norm.args.Int("group") == 0) {
      OperatorDef of_batch = def;
      ArgumentEditor(&of_batch).SetInt("batch_statistics", 1);
      StatusOr<Node> made = MakeInferredNode(graph_, of_batch, inputs, outputs);
      if (made.ok()) return made;
    }
    return MakeInferredNode(graph_, def, inputs, outputs);
  }

  Status MoveForward(size_t index) {
    const Node& norm = graph_.nodes()[index];
    const Node* const conv = WriterOf(norm.inputs[0]);
    if (conv == nullptr || !conv->IsConvolution() ||
        conv->traits.layout != LayoutRule::kOrderArgument ||
        !IsChannelsLast(*conv)) {
      return OkStatus();
    }
    PF_ASSIGN_OR_RETURN(Node layer, MakeLayer(AsFusedConv(*conv), norm,
                                              conv->inputs, conv->outputs));
    OperatorDef def = norm.def();
    ArgumentEditor(&def).SetInt("has_sums", 1);
    std::vector<ValueId> inputs = norm.inputs;
    inputs.push_back(layer.outputs.back());
    PF_ASSIGN_OR_RETURN(nodes_[index],
                        MakeInferredNode(graph_, def, inputs, norm.outputs));
    nodes_[PlaceOf(norm.inputs[0])] = std::move(layer);
    return OkStatus();
  }

  // One or two, in the order in which they are written.
  std::vector<ValueId> TermsOfGradient(const Node& norm) const {
    std::vector<ValueId> terms = {norm.inputs[kGradient]};
    const Node* const sum = WriterOf(terms[0]);
    const auto is_alike = [&](ValueId id) {
      return graph_.type(id).shape == graph_.type(norm.inputs[0]).shape;
    };
    if (norm.inputs.size() > kGradient + 1 + norm.args.Bool("has_residual")) {
      terms.push_back(norm.inputs.back());
    } else if (sum != nullptr && sum->traits.adds && sum->inputs.size() == 2 &&
               IsPrivate(terms[0]) &&
               std::ranges::all_of(sum->inputs, is_alike)) {
      terms = sum->inputs;
    }
    std::ranges::sort(terms, {}, [&](ValueId id) { return PlaceOf(id); });
    return terms;
  }

  // What the forward norm gave, if `norm` is just its gradient.
  std::optional<ValueId> ResultOf(const Node& norm) const {
    const Node* const forward = WriterOf(norm.inputs[kStatistics]);
    if (forward == nullptr || forward->traits.acts_as != ActsAs::kFusedNorm ||
        forward->inputs[0] != norm.inputs[0] ||
        SlopeOf(*forward) != SlopeOf(norm)) {
      return std::nullopt;
    }
    const ValueId result = forward->outputs[0];
    const bool slope_agrees =
        norm.args.Bool("has_residual")
            ? norm.inputs[kGradient + 1] == result
            : forward->inputs.size() ==
                  kResidual + forward->args.Bool("has_sums");
    return slope_agrees ? std::optional(result) : std::nullopt;
  }

  // The convolution that reads that result, if `term` is its dX.
  const Node* ReaderGradient(const Node& norm, ValueId term) const {
    const Node* const conv = WriterOf(term);
    const bool matches = conv != nullptr &&
                         conv->traits.acts_as == ActsAs::kConvGradient &&
                         conv->inputs[0] == ResultOf(norm) &&
                         conv->outputs.back() == term && IsChannelsLast(*conv);
    return matches && IsPrivate(term) ? conv : nullptr;
  }

  Status MoveBackward(size_t index) {
    const Node& norm = graph_.nodes()[index];
    const std::vector<ValueId> terms = TermsOfGradient(norm);
    const Node* const conv = ReaderGradient(norm, terms.back());
    const std::optional<ConvStep> slope = SlopeOf(norm);
    const bool has_dz = norm.outputs.size() > kArgumentGradient;
    const ValueId dz = has_dz ? norm.outputs[kArgumentGradient] : terms.back();
    if (conv == nullptr || !slope || IsPinned(terms[0]) || IsPinned(dz)) {
      return OkStatus();
    }
    ConvSteps steps = {};
    size_t count = 0;
    std::vector<ValueId> inputs = conv->inputs;
    if (terms.size() > 1) {
      steps[count++] = {ConvStep::kAdd};
      inputs.push_back(terms[0]);
    }
    if (*slope != ConvStep()) steps[count++] = *slope;
    steps[count] = {ConvStep::kCorrelate};
    inputs.push_back(norm.inputs[0]);
    std::vector<ValueId> outputs = conv->outputs;
    outputs.back() = dz;
    OperatorDef def = conv->def();
    def.set_type("FusedConvGradient");
    ArgumentEditor(&def).SetString("after", ToString(steps));
    StatusOr<Node> layer = MakeLayer(def, norm, inputs, outputs);
    // Other layers often run the steps as a pass of their own, and that must
    // not move more than the norm's sweep did.
    if (!layer.ok() ||
        !(has_dz || terms.size() > 1 || layer->args.Bool("batch_statistics"))) {
      return OkStatus();
    }
    def = norm.def();
    ArgumentEditor(&def)
        .Remove("activation")
        .Remove("has_residual")
        .SetInt("has_sums", 1);
    PF_ASSIGN_OR_RETURN(
        nodes_[index],
        MakeInferredNode(
            graph_, def,
            {norm.inputs[0], norm.inputs[1], norm.inputs[kStatistics], dz,
             layer->outputs.back()},
            {norm.outputs.begin(), norm.outputs.begin() + kArgumentGradient}));
    if (std::ranges::count(terms, norm.inputs[kGradient]) == 0) {
      nodes_[PlaceOf(norm.inputs[kGradient])].reset();
    }
    const int64_t place = PlaceOf(terms.back());
    nodes_[place] = *std::move(layer);
    writers_[dz] = place;
    return OkStatus();
  }

  Graph& graph_;
  Readers readers_;
  std::vector<std::optional<Node>> nodes_;
  std::map<ValueId, size_t> writers_;
};

}  // namespace

Status MoveNormSums(Graph& graph) {
  // Sums move only where the forward norm is in the graph.
  const bool has_norm =
      std::ranges::any_of(graph.nodes(), [](const Node& node) {
        return node.traits.acts_as == ActsAs::kFusedNorm;
      });
  return has_norm ? SumMover(graph).Run() : OkStatus();
}

}  // namespace portafilter
