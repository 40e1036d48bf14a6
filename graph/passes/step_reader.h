// Reads a node as steps that FusedConv can take before or after a convolution.
#ifndef PORTAFILTER_GRAPH_PASSES_STEP_READER_H_
#define PORTAFILTER_GRAPH_PASSES_STEP_READER_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "core/status.h"
#include "graph/graph.h"
#include "operators/conv/steps.h"

namespace portafilter {

// What a node does to a channels-last image.
struct NodeSteps {
  enum Kind { kActivation, kAffine, kSum, kGate, kNorm };

  Kind kind;
  size_t index;  // The node's.
  ValueId source;
  std::vector<ConvStep> steps;
  // For kSum, the other term. For kGate, the factors, at the image's rank.
  ValueId operand = 0;
  ChannelAffine affine;
};

// Nothing, if the node at `index` does anything else to its input `port`.
StatusOr<std::optional<NodeSteps>> ReadSteps(const Graph& graph, size_t index,
                                             size_t port);

// Whether the second has one value for each sample and channel of the first.
bool IsGateOf(const TensorSpecs& image_and_factors);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_STEP_READER_H_
