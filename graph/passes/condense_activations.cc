#include <unordered_map>
#include <utility>
#include <vector>

#include "core/argument_editor.h"
#include "graph/passes/passes.h"
#include "graph/passes/rewriter.h"
#include "graph/passes/spelt_activation.h"

namespace portafilter {
namespace {

OperatorDef OperatorFor(Activation activation, const Node& last) {
  // In the order of Activation::Kind.
  constexpr const char* kTypes[] = {"Copy", "Relu",     "Clip",      "Sigmoid",
                                    "Tanh", "Swish",    "LeakyRelu", "Gelu",
                                    "Gelu", "HardSwish"};
  static_assert(std::size(kTypes) == Activation::kSoftmax);
  OperatorDef def = InPlaceOf(last, kTypes[activation.kind]);
  ArgumentEditor editor(&def);
  if (activation == Activation::kRelu6)
    editor.SetFloat("min", 0).SetFloat("max", 6);
  if (activation == Activation::kGeluTanh) editor.SetInt("fast_gelu", 1);
  if (FactsOf(activation).has_alpha) editor.SetFloat("alpha", activation.alpha);
  return def;
}

}  // namespace

Status CondenseActivations(Graph& graph) {
  const Readers readers(graph);
  std::unordered_map<size_t, std::pair<ValueId, Activation>> ending_at;
  std::vector<bool> is_taken(graph.nodes().size());
  std::vector<bool> is_tried(graph.num_values());
  for (size_t index = 0; index < is_taken.size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (is_taken[index] || node.inputs.empty() || is_tried[node.inputs[0]])
      continue;
    const ValueId argument = node.inputs[0];
    is_tried[argument] = true;
    PF_ASSIGN_OR_RETURN(
        const std::optional<SpeltActivation> spelt,
        FindActivationOf(graph, readers, argument, Sharing::kArgument));
    // A run that is the identity may be there to stop a gradient.
    if (!spelt || spelt->nodes.size() < 2 ||
        spelt->activation == Activation::kIdentity)
      continue;
    for (const size_t taken : spelt->nodes) is_taken[taken] = true;
    ending_at[spelt->nodes.back()] = {argument, spelt->activation};
  }
  Rewriter rewriter(graph);
  return rewriter.Run([&](const Node& node, size_t index) {
    if (!ending_at.contains(index)) return OkStatus();
    const auto& [argument, activation] = ending_at[index];
    return rewriter.Emit(OperatorFor(activation, node), {argument},
                         node.outputs);
  });
}

}  // namespace portafilter
