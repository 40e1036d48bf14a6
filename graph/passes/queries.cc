#include "graph/passes/queries.h"

#include <vector>

#include "graph/passes/constants.h"

namespace portafilter {

std::optional<Shape> Ask(const Graph& graph, const Node& node,
                         AxisQuery query) {
  if (query == nullptr || !graph.type(node.outputs[0]).IsComplete())
    return std::nullopt;
  const std::optional<TensorSpecs> inputs = graph.SpecsOf(node.inputs);
  return inputs ? query(node.args, *inputs) : std::nullopt;
}

bool AssumeAnswer(Graph& graph, const Node& node, AxisQuery query) {
  return graph.Assume(
      {node.inputs, [query, args = node.args, answer = Ask(graph, node, query)](
                        const TensorSpecs& inputs) {
         return query(args, inputs) == answer;
       }});
}

StatusOr<std::optional<ChannelAffine>> AffineOf(const Graph& graph,
                                                const Node& node, size_t axis,
                                                int64_t channels) {
  if (node.traits.channel_affine == nullptr || !ReadsConstants(graph, node, 1))
    return std::nullopt;
  const auto suits = [&](int64_t count) {
    return count == 1 || count == channels;
  };
  TensorSpecs inputs;
  std::vector<std::vector<double>> parameters;
  for (const ValueId id : node.inputs) {
    const ValueType& type = graph.type(id);
    if (!type.element || !IsFloat(*type.element) || !type.shape)
      return std::nullopt;
    inputs.push_back({*type.element, *type.shape});
    if (inputs.size() == 1) continue;
    if (!suits(NumElements(*type.shape))) return std::nullopt;
    PF_ASSIGN_OR_RETURN(parameters.emplace_back(),
                        graph.value(id).data->ToValues());
  }
  std::optional<ChannelAffine> affine =
      node.traits.channel_affine({node.args, inputs, axis, parameters});
  if (!affine) return std::nullopt;
  for (std::vector<double>* list : {&affine->scale, &affine->shift}) {
    if (!suits(std::ssize(*list))) return std::nullopt;
    if (list->size() == 1) *list = std::vector<double>(channels, list->front());
  }
  return affine;
}

bool IsElementwise(const Graph& graph, const Node& node) {
  const LayoutRule layout = node.traits.layout;
  return node.outputs.size() == 1 &&
         (layout == LayoutRule::kElementwise ||
          layout == LayoutRule::kBroadcast) &&
         RunsOnCpu(graph, node);
}

}  // namespace portafilter
