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
  // A layer would take the CPU too long.
  if (!node.IsPure() || node.IsLayer() ||
      graph.registry().Engines(node.schema->type, DeviceType::kCpu).empty() ||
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

}  // namespace

Status FoldConstants(Graph& graph) {
  std::vector<Node> nodes;
  nodes.reserve(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    // Sizes that have been folded tell shapes that were unknown.
    if (!std::ranges::all_of(node.outputs, [&](ValueId id) {
          return graph.type(id).IsComplete();
        })) {
      PF_RETURN_IF_ERROR(InferNode(graph, node));
    }
    if (ReadsConstants(graph, node, 0) && IsWorthFolding(graph, node)) {
      PF_RETURN_IF_ERROR(Precompute(graph, node));
    } else {
      nodes.push_back(node);
    }
  }
  graph.SetNodes(std::move(nodes));
  return OkStatus();
}

}  // namespace portafilter
