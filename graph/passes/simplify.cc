#include <algorithm>
#include <utility>

#include "core/argument_editor.h"
#include "graph/passes/constants.h"
#include "graph/passes/passes.h"
#include "graph/passes/queries.h"
#include "graph/passes/rewriter.h"

namespace portafilter {
namespace {

bool AreAlike(const TensorSpecs& specs) {
  return specs[0].type == specs[1].type && specs[0].shape == specs[1].shape;
}

bool HasConstantFirst(const Graph& graph, const Node& node) {
  return (node.traits.adds || node.traits.acts_as == ActsAs::kMul) &&
         node.traits.layout == LayoutRule::kBroadcast &&
         !node.args.Bool("broadcast") &&
         graph.value(node.inputs[0]).is_constant &&
         !graph.value(node.inputs[1]).is_constant;
}

StatusOr<bool> ChangesNothing(Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.outputs.size() > 1) return false;
  const ValueId x = node.inputs[0];
  const ValueId y = node.outputs[0];
  if (graph.value(y).IsVisible() || graph.value(x).IsPinned()) return false;
  if (node.traits.copies_if_alike) return graph.Assume({{x, y}, AreAlike});
  if (node.traits.layout != LayoutRule::kBroadcast || graph.type(x).rank() < 1U)
    return false;
  PF_ASSIGN_OR_RETURN(const std::optional<ChannelAffine> affine,
                      AffineOf(graph, node, 0, 1));
  return affine && affine->scale[0] == 1 && affine->shift[0] == 0;
}

// Of Where(IsNaN(softmax), 0, softmax), which guards attention against rows
// that are all masked. Otherwise null.
StatusOr<const Node*> GuardedSoftmax(const Graph& graph,
                                     const Rewriter& rewriter,
                                     const Node& where) {
  const Node* const none = nullptr;
  if (where.traits.acts_as != ActsAs::kWhere) return none;
  const Node* test = rewriter.WriterOf(where.inputs[0]);
  const Value& filler = graph.value(where.inputs[1]);
  const Node* softmax = rewriter.WriterOf(where.inputs[2]);
  if (test == nullptr || test->traits.acts_as != ActsAs::kIsNan ||
      test->inputs[0] != where.inputs[2] || softmax == nullptr ||
      softmax->traits.acts_as != ActsAs::kSoftmax || !IsScalar(filler) ||
      filler.type.rank() > graph.type(where.inputs[2]).rank()) {
    return none;
  }
  PF_ASSIGN_OR_RETURN(const std::vector<double> value, filler.data->ToValues());
  return value[0] == 0 ? softmax : none;
}

}  // namespace

Status Simplify(Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.Run([&](Node node, size_t /*index*/) -> Status {
    const bool swaps = HasConstantFirst(graph, node);
    if (swaps) std::swap(node.inputs[0], node.inputs[1]);
    PF_ASSIGN_OR_RETURN(const bool is_idle, ChangesNothing(graph, node));
    if (is_idle) return rewriter.Alias(node.outputs[0], node.inputs[0]);
    if (swaps) return rewriter.Emit(node.def(), node.inputs, node.outputs);
    PF_ASSIGN_OR_RETURN(const Node* softmax,
                        GuardedSoftmax(graph, rewriter, node));
    if (softmax == nullptr) return OkStatus();
    OperatorDef def = softmax->def();
    ArgumentEditor(&def).SetInt("nan_to_zero", 1);
    return rewriter.Emit(std::move(def), softmax->inputs, node.outputs);
  });
}

}  // namespace portafilter
