#include <algorithm>
#include <utility>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/passes/readers.h"
#include "graph/passes/spelt_activation.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

// Whether the convolution can take the sum's other term as its residual. It
// will run in the sum's place, by when a pinned input may have changed.
bool TakesResidual(const Graph& graph, const Node& conv, const Node& sum) {
  return sum.traits.adds && sum.inputs.size() == 2 && conv.inputs.size() < 4 &&
         graph.type(conv.outputs[0]).IsComplete() &&
         graph.type(sum.inputs[0]).shape == graph.type(sum.inputs[1]).shape &&
         std::ranges::none_of(conv.inputs, [&](ValueId id) {
           return graph.value(id).IsPinned();
         });
}

StatusOr<ValueId> AddZeroBias(Graph& graph, const Node& conv) {
  const Value& y = graph.value(conv.outputs[0]);
  const Shape& shape = *y.type.shape;
  const int64_t channels = conv.IsChannelsFirst()
                               ? shape[HasBatchAxis(graph, conv) ? 1 : 0]
                               : shape.back();
  PF_ASSIGN_OR_RETURN(Tensor zeros,
                      Tensor::FromValues(*y.type.element, {channels},
                                         std::vector<double>(channels)));
  return graph.AddConstant(y.name + "_bias", std::move(zeros));
}

}  // namespace

Status FuseEpilogues(Graph& graph) {
  const std::vector<Node>& nodes = graph.nodes();
  const Readers readers(graph);
  std::vector<std::optional<Node>> slots(nodes.begin(), nodes.end());
  std::vector<bool> is_fused_sum(nodes.size());

  // Backwards, so that of two convolutions the later one takes their sum.
  for (size_t i = nodes.size(); i-- > 0;) {
    const Node& conv = nodes[i];
    if (!conv.IsConvolution() || conv.HasActivation()) continue;
    OperatorDef def = conv.def();
    std::vector<ValueId> inputs = conv.inputs;
    ValueId result = conv.outputs[0];
    size_t place = i;
    const std::optional<size_t> next = readers.Sole(result);
    if (next && !is_fused_sum[*next] &&
        TakesResidual(graph, conv, nodes[*next])) {
      const Node& sum = nodes[*next];
      // The residual comes after the bias, so there must be one.
      if (inputs.size() == 2) {
        PF_ASSIGN_OR_RETURN(inputs.emplace_back(), AddZeroBias(graph, conv));
      }
      inputs.push_back(sum.inputs[sum.inputs[0] == result ? 1 : 0]);
      result = sum.outputs[0];
      is_fused_sum[*next] = true;
      slots[std::exchange(place, *next)].reset();
    }
    PF_ASSIGN_OR_RETURN(const std::optional<SpeltActivation> spelt,
                        FindActivationOf(graph, readers, result));
    if (spelt) {
      SetActivation(spelt->activation, def);
      result = nodes[spelt->nodes.back()].outputs[0];
      for (const size_t taken : spelt->nodes) slots[taken].reset();
    }
    if (result == conv.outputs[0]) continue;
    PF_ASSIGN_OR_RETURN(
        slots[place],
        graph.MakeNode(std::move(def), std::move(inputs), {result}));
  }

  std::vector<Node> kept;
  for (std::optional<Node>& slot : slots) {
    if (slot) kept.push_back(*std::move(slot));
  }
  graph.SetNodes(std::move(kept));
  return OkStatus();
}

}  // namespace portafilter
