#include <numeric>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/argument_editor.h"
#include "graph/passes/constants.h"
#include "graph/passes/passes.h"
#include "graph/passes/rewriter.h"
#include "graph/passes/spelt_norm.h"

namespace portafilter {
namespace {

// The axes from `first` to the last.
Shape AxesFrom(int64_t first, int64_t rank) {
  Shape axes(std::max<int64_t>(rank - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Status EmitSpelt(const SpeltNorm& norm, const Node& last, const Graph& graph,
                 Rewriter& rewriter) {
  const auto rank = static_cast<int64_t>(*graph.type(norm.argument).rank());
  OperatorDef def = InPlaceOf(last, norm.centers ? "LayerNorm" : "RMSNorm");
  ArgumentEditor editor(&def);
  editor.SetFloat("epsilon", norm.epsilon);
  if (norm.axes == AxesFrom(norm.axes[0], rank)) {
    editor.SetInt("axis", norm.axes[0]);
    return rewriter.Emit(std::move(def), {norm.argument}, last.outputs);
  }
  if (norm.axes != Shape{1}) return OkStatus();
  // These two cancel once the images are channels-last.
  editor.SetInt("axis", -1);
  PF_ASSIGN_OR_RETURN(
      ValueId rows,
      rewriter.Compute(OperatorOfType("NCHW2NHWC"), {norm.argument}));
  PF_ASSIGN_OR_RETURN(rows, rewriter.Compute(std::move(def), {rows}));
  return rewriter.Emit(OperatorOfType("NHWC2NCHW"), {rows}, last.outputs);
}

// GroupNorm is exported as an InstanceNorm between two reshapes, the first of
// which makes a channel of each group.
Status EmitIfGrouped(const Node& back, Graph& graph, Rewriter& rewriter) {
  const Node* norm =
      back.traits.reshapes ? rewriter.WriterOf(back.inputs[0]) : nullptr;
  if (norm == nullptr || norm->traits.acts_as != ActsAs::kGroupNorm ||
      norm->args.Int("group") != 0 || norm->inputs.size() != 3 ||
      back.outputs.size() > 1 || !norm->IsChannelsFirst() ||
      !ReadsConstants(graph, *norm, 1)) {
    return OkStatus();
  }
  const Node* split = rewriter.WriterOf(norm->inputs[0]);
  if (split == nullptr || !split->traits.reshapes) return OkStatus();
  const ValueId x = split->inputs[0];
  const ValueType& type = graph.type(x);
  if (!type.IsComplete() || type.rank() < 2U) return OkStatus();
  const int64_t channels = (*type.shape)[1];
  const int64_t groups = graph.value(norm->inputs[1]).data->size();
  const auto holds = [channels](const TensorSpecs& specs) {
    const Shape& shape = specs[0].shape;
    return shape == specs[2].shape && shape[0] == specs[1].shape[0] &&
           shape[1] == channels;
  };
  if (groups == 0 || channels % groups != 0 ||
      !graph.Assume({{x, norm->inputs[0], back.outputs[0]}, holds})) {
    return OkStatus();
  }
  std::vector<ValueId> inputs = {x};
  for (const ValueId id : {norm->inputs[1], norm->inputs[2]}) {
    const Value& given = graph.value(id);
    PF_ASSIGN_OR_RETURN(const std::vector<double> by_group,
                        given.data->ToValues());
    std::vector<double> by_channel;
    for (const double value : by_group)
      by_channel.insert(by_channel.end(), channels / groups, value);
    PF_ASSIGN_OR_RETURN(
        inputs.emplace_back(),
        AddList(graph, given.name, given.data->type(), by_channel));
  }
  OperatorDef def = norm->def();
  def.set_type("GroupNorm");
  ArgumentEditor(&def).SetInt("group", groups);
  return rewriter.Emit(std::move(def), std::move(inputs), back.outputs);
}

}  // namespace

Status CondenseNorms(Graph& graph) {
  const Readers readers(graph);
  std::unordered_map<size_t, SpeltNorm> ending_at;
  for (ValueId id = 0; id < graph.num_values(); ++id) {
    if (graph.value(id).is_constant) continue;
    PF_ASSIGN_OR_RETURN(const std::optional<SpeltNorm> norm,
                        FindNormOf(graph, readers, id));
    // The end of a centered norm is one too, so the first that is found stays.
    if (norm) ending_at.emplace(norm->last, *norm);
  }
  Rewriter rewriter(graph);
  return rewriter.Run([&](const Node& node, size_t index) {
    return ending_at.contains(index)
               ? EmitSpelt(ending_at.at(index), node, graph, rewriter)
               : EmitIfGrouped(node, graph, rewriter);
  });
}

}  // namespace portafilter
