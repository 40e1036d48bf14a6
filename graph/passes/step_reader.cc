#include "graph/passes/step_reader.h"

#include <algorithm>

#include "graph/passes/queries.h"
#include "graph/passes/rewriter.h"
#include "graph/passes/spelt_activation.h"

namespace portafilter {
namespace {

NodeSteps AffineSteps(size_t index, ValueId source,
                      const ChannelAffine& affine) {
  NodeSteps found = {.kind = NodeSteps::kAffine,
                     .index = index,
                     .source = source,
                     .affine = affine};
  if (std::ranges::any_of(affine.scale,
                          [](double factor) { return factor != 1; })) {
    found.steps.push_back({ConvStep::kScale});
  }
  if (found.steps.empty() || std::ranges::any_of(affine.shift, [](double term) {
        return term != 0;
      })) {
    found.steps.push_back({ConvStep::kShift});
  }
  return found;
}

std::optional<NodeSteps> ReadPair(const Graph& graph, size_t index,
                                  size_t port) {
  const Node& node = graph.nodes()[index];
  if (node.inputs.size() != 2) return std::nullopt;
  const ValueId source = node.inputs[port];
  const ValueId other = node.inputs[1 - port];
  const std::optional<TensorSpecs> specs = graph.SpecsOf({source, other});
  if (!specs || source == other) return std::nullopt;
  if (node.traits.adds && (*specs)[0] == (*specs)[1]) {
    return NodeSteps{NodeSteps::kSum, index, source, {{ConvStep::kAdd}}, other};
  }
  if (node.traits.acts_as == ActsAs::kMul && IsGateOf(*specs)) {
    return NodeSteps{
        NodeSteps::kGate, index, source, {{ConvStep::kSampleScale}}, other};
  }
  return std::nullopt;
}

}  // namespace

bool IsGateOf(const TensorSpecs& image_and_factors) {
  Shape wanted = image_and_factors[0].shape;
  std::fill(wanted.begin() + 1, wanted.end() - 1, 1);
  return image_and_factors[1].shape == wanted;
}

StatusOr<std::optional<NodeSteps>> ReadSteps(const Graph& graph, size_t index,
                                             size_t port) {
  const Node& node = graph.nodes()[index];
  const ValueId source = node.inputs[port];
  const ValueType& image = graph.type(source);
  if (!node.IsPure() || node.outputs.size() != 1 || ReadsPinned(graph, node) ||
      !image.IsComplete() || image.rank() < 3U ||
      graph.type(node.outputs[0]).shape != image.shape ||
      graph.type(node.outputs[0]).element != image.element) {
    return std::nullopt;
  }
  if (port > 0) return ReadPair(graph, index, port);
  if (node.traits.acts_as == ActsAs::kGroupNorm && !node.IsChannelsFirst() &&
      node.inputs.size() == 3) {
    return NodeSteps{NodeSteps::kNorm,
                     index,
                     source,
                     {{ConvStep::kSampleScale}, {ConvStep::kSampleShift}}};
  }
  PF_ASSIGN_OR_RETURN(
      const std::optional<ChannelAffine> affine,
      AffineOf(graph, node, *image.rank() - 1, image.shape->back()));
  if (affine) return AffineSteps(index, source, *affine);
  PF_ASSIGN_OR_RETURN(const std::optional<Activation> activation,
                      ActivationOf(graph, index));
  if (!activation || *activation == Activation::kIdentity)
    return ReadPair(graph, index, port);
  return NodeSteps{NodeSteps::kActivation,
                   index,
                   source,
                   {{ConvStep::kActivate, *activation}}};
}

}  // namespace portafilter
