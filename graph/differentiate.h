// Reverse-mode differentiation of a graph.
#ifndef PORTAFILTER_GRAPH_DIFFERENTIATE_H_
#define PORTAFILTER_GRAPH_DIFFERENTIATE_H_

#include <map>
#include <vector>

#include "core/status.h"
#include "graph/graph.h"

namespace portafilter {

// Gives each value memory of its own, so that it lasts until the backward pass.
// An operator that accumulates is an error, as its sum would start again.
Status Unpin(Graph& graph);

struct Derivative {
  // The gradient of each of the graph's outputs. No node writes these.
  std::vector<ValueId> seeds;
  // To run after the graph's own.
  std::vector<Node> nodes;
  // The gradient of each wanted value that has one.
  std::map<ValueId, ValueId> gradients;
};

// Adds the values to a graph that is unpinned, but leaves the nodes for the
// caller to place. Only the operators between the wanted values and the outputs
// need a gradient. Those of a value that is read several times are summed.
StatusOr<Derivative> Differentiate(Graph& graph,
                                   const std::vector<ValueId>& wanted);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_DIFFERENTIATE_H_
