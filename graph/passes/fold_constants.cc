#include <algorithm>
#include <utility>
#include <vector>

#include "graph/inference.h"
#include "graph/passes/constants.h"
#include "graph/passes/passes.h"

namespace portafilter {
namespace {

// A constant holds its memory for good, where an activation shares it.
constexpr double kMostGrowthBytes = 1 << 20;

double BytesOf(const Graph& graph, const std::vector<ValueId>& values) {
  double bytes = 0;
  for (const ValueId id : values) {
    const ValueType& type = graph.type(id);
    bytes +=
        static_cast<double>(NumElements(*type.shape) * SizeOf(*type.element));
  }
  return bytes;
}

bool IsWorthFolding(const Graph& graph, const Node& node) {
  // A layer or a product would take the CPU too long.
  const bool is_heavy =
      node.IsLayer() || (node.traits.acts_as == ActsAs::kBatchMatMul &&
                         BytesOf(graph, node.inputs) > kMostGrowthBytes);
  if (is_heavy || !RunsOnCpu(graph, node) ||
      std::ranges::any_of(node.outputs, [&](ValueId id) {
        return graph.value(id).IsVisible();
      })) {
    return false;
  }
  // One that involves the host would also interrupt a replay.
  return node.traits.execution == ExecutionKind::kInvolvesHost ||
         BytesOf(graph, node.outputs) <=
             2 * BytesOf(graph, node.inputs) + kMostGrowthBytes;
}

// What a node's results follow from.
enum class Dependence { kConstants, kSizes, kData };

Dependence DependenceOf(const Graph& graph, const Node& node) {
  Dependence dependence = Dependence::kConstants;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value& input = graph.value(node.inputs[i]);
    if (input.is_constant) continue;
    if (!input.derived_from &&
        (node.ReadsElements(i) || !input.type.IsComplete())) {
      return Dependence::kData;
    }
    if (std::ranges::count(node.traits.type_inputs, static_cast<int>(i)) == 0) {
      dependence = Dependence::kSizes;
    }
  }
  return dependence;
}

// Returns whether it did.
StatusOr<bool> Fold(Graph& graph, const Node& node, bool has_fixed_sizes) {
  const Dependence dependence = DependenceOf(graph, node);
  if (dependence == Dependence::kData || !IsWorthFolding(graph, node))
    return false;
  if (dependence == Dependence::kSizes &&
      (!graph.may_rely_on_sizes() ||
       BytesOf(graph, node.outputs) > kMostGrowthBytes)) {
    return false;
  }
  PF_RETURN_IF_ERROR(Precompute(graph, node));
  if (dependence == Dependence::kConstants || has_fixed_sizes) return true;
  for (const ValueId id : node.outputs) {
    graph.value(id).is_constant = false;
    graph.value(id).derived_from = id;
  }
  return true;
}

}  // namespace

Status FoldConstants(Graph& graph) {
  const bool has_fixed_sizes = graph.HasFixedSizes();
  std::vector<Node> nodes;
  nodes.reserve(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    // Sizes that have been folded tell shapes that were unknown.
    if (!std::ranges::all_of(node.outputs, [&](ValueId id) {
          return graph.type(id).IsComplete();
        })) {
      PF_RETURN_IF_ERROR(InferNode(graph, node));
    }
    PF_ASSIGN_OR_RETURN(const bool folded, Fold(graph, node, has_fixed_sizes));
    if (!folded) nodes.push_back(node);
  }
  graph.SetNodes(std::move(nodes));
  return OkStatus();
}

}  // namespace portafilter
