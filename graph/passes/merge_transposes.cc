#include <algorithm>
#include <utility>

#include "core/argument_editor.h"
#include "graph/passes/passes.h"
#include "graph/passes/queries.h"
#include "graph/passes/readers.h"
#include "graph/passes/rewriter.h"

namespace portafilter {

Status MergeTransposes(Graph& graph) {
  const Readers readers(graph);
  Rewriter rewriter(graph);
  return rewriter.Run([&](const Node& node, size_t /*index*/) -> Status {
    std::optional<Shape> axes = Ask(graph, node, node.traits.permutation);
    const Node* first = axes ? rewriter.WriterOf(node.inputs[0]) : nullptr;
    if (first == nullptr) return OkStatus();
    const std::optional<Shape> earlier =
        Ask(graph, *first, first->traits.permutation);
    if (!earlier) return OkStatus();
    for (int64_t& axis : *axes) axis = (*earlier)[axis];
    if (std::ranges::is_sorted(*axes))
      return rewriter.Alias(node.outputs[0], first->inputs[0]);
    if (!readers.Sole(node.inputs[0])) return OkStatus();
    OperatorDef def = InPlaceOf(node, "Transpose");
    ArgumentEditor(&def).SetInts("axes", *axes);
    return rewriter.Emit(std::move(def), first->inputs, node.outputs);
  });
}

}  // namespace portafilter
