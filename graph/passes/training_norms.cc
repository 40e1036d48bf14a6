#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "core/argument_editor.h"
#include "graph/inference.h"
#include "graph/passes/passes.h"
#include "graph/passes/readers.h"
#include "graph/passes/rewriter.h"
#include "graph/passes/spelt_activation.h"

namespace portafilter {
namespace {

// FusedNorm is fast on whole vectors of 16-bit channels.
bool Suits(const Graph& graph, const Readers& readers, const Node& norm) {
  constexpr int64_t kVectorChannels = 8;
  if (norm.traits.acts_as != ActsAs::kTrainingBatchNorm ||
      norm.IsChannelsFirst()) {
    return false;
  }
  const ValueType& x = graph.type(norm.inputs[0]);
  if (!x.IsComplete() || SizeOf(*x.element) != 2 ||
      x.shape->back() % kVectorChannels != 0 || NumElements(*x.shape) == 0) {
    return false;
  }
  const auto is_pinned = [&](ValueId id) { return graph.value(id).IsPinned(); };
  const auto is_read = [&](ValueId id) { return !readers.All(id).empty(); };
  const std::vector<ValueId>& outputs = norm.outputs;
  return std::none_of(norm.inputs.begin(), norm.inputs.begin() + 3,
                      is_pinned) &&
         std::none_of(outputs.begin() + 1, outputs.end(), is_read) &&
         !is_pinned(outputs[0]) && !graph.value(outputs[3]).IsVisible() &&
         !graph.value(outputs[4]).IsVisible();
}

// Whether the norm can run in the sum's place, and update its statistics there.
bool TakesResidual(const Graph& graph, size_t norm, size_t sum) {
  const std::vector<Node>& nodes = graph.nodes();
  const auto is_running = [&](ValueId id) {
    return std::ranges::any_of(nodes[norm].inputs, [&](ValueId input) {
      return graph.value(input).blob() == graph.value(id).blob();
    });
  };
  const Node& node = nodes[sum];
  return node.traits.adds && node.inputs.size() == 2 &&
         graph.type(node.inputs[0]).shape == graph.type(node.inputs[1]).shape &&
         std::none_of(&nodes[norm + 1], &nodes[sum], [&](const Node& between) {
           return std::ranges::any_of(between.outputs, is_running);
         });
}

class NormFuser {
 public:
  explicit NormFuser(Graph& graph)
      : graph_(graph), readers_(graph), is_fused_sum_(graph.nodes().size()) {
    for (const Node& node : graph.nodes()) slots_.push_back({node});
  }

  Status Run() {
    // Backwards, so that of two norms the later one takes their sum.
    for (size_t i = slots_.size(); i-- > 0;) {
      if (Suits(graph_, readers_, graph_.nodes()[i])) {
        PF_RETURN_IF_ERROR(Fuse(i));
      }
    }
    std::vector<Node> nodes;
    for (std::vector<Node>& slot : slots_) {
      std::ranges::move(slot, std::back_inserter(nodes));
    }
    graph_.SetNodes(std::move(nodes));
    return OkStatus();
  }

 private:
  ValueId AddValue(const Node& norm, const char* suffix) {
    return graph_.AddValue(
        {.name = graph_.NewName(graph_.value(norm.outputs[0]).name + suffix)});
  }

  Status Fuse(size_t index) {
    const Node& norm = graph_.nodes()[index];
    OperatorDef def = InPlaceOf(norm, "FusedNorm");
    ArgumentEditor(&def).SetFloat("epsilon", norm.args.Float("epsilon"));
    std::vector<ValueId> inputs(norm.inputs.begin(), norm.inputs.begin() + 3);
    std::vector<ValueId> outputs = {norm.outputs[0],
                                    AddValue(norm, "_statistics"),
                                    AddValue(norm, "_workspace")};
    size_t place = index;
    const std::optional<size_t> next = readers_.Sole(outputs[0]);
    if (next && !is_fused_sum_[*next] && TakesResidual(graph_, index, *next)) {
      const Node& sum = graph_.nodes()[*next];
      inputs.push_back(sum.inputs[sum.inputs[0] == outputs[0] ? 1 : 0]);
      outputs[0] = sum.outputs[0];
      is_fused_sum_[*next] = true;
      slots_[std::exchange(place, *next)].clear();
    }
    PF_ASSIGN_OR_RETURN(Node fused, graph_.MakeNode(def, inputs, outputs));
    PF_RETURN_IF_ERROR(TakeActivation(fused));

    OperatorDef update = InPlaceOf(norm, "UpdateRunningStatistics");
    ArgumentEditor(&update).SetFloat("momentum", norm.args.Float("momentum"));
    PF_ASSIGN_OR_RETURN(Node updating,
                        graph_.MakeNode(std::move(update),
                                        {norm.inputs[3], norm.inputs[4],
                                         outputs[1], norm.inputs[0]},
                                        {norm.outputs[1], norm.outputs[2]}));
    PF_RETURN_IF_ERROR(InferNode(graph_, fused));
    slots_[place] = {std::move(fused), std::move(updating)};
    return OkStatus();
  }

  // The schema knows which it has.
  Status TakeActivation(Node& fused) {
    PF_ASSIGN_OR_RETURN(const std::optional<SpeltActivation> spelt,
                        FindActivationOf(graph_, readers_, fused.outputs[0]));
    if (!spelt) return OkStatus();
    OperatorDef def = fused.def();
    SetActivation(spelt->activation, def);
    std::vector<ValueId> outputs = fused.outputs;
    outputs[0] = graph_.nodes()[spelt->nodes.back()].outputs[0];
    StatusOr<Node> activated =
        graph_.MakeNode(std::move(def), fused.inputs, std::move(outputs));
    if (!activated.ok()) return OkStatus();
    fused = *std::move(activated);
    for (const size_t taken : spelt->nodes) slots_[taken].clear();
    return OkStatus();
  }

  Graph& graph_;
  Readers readers_;
  std::vector<bool> is_fused_sum_;
  std::vector<std::vector<Node>> slots_;  // What takes each node's place.
};

}  // namespace

Status FuseTrainingNorms(Graph& graph) { return NormFuser(graph).Run(); }

}  // namespace portafilter
