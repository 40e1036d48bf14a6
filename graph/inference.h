// Works out the types of a graph's values from those of its inputs.
#ifndef PORTAFILTER_GRAPH_INFERENCE_H_
#define PORTAFILTER_GRAPH_INFERENCE_H_

#include <map>
#include <vector>

#include "core/schema.h"
#include "core/status.h"
#include "graph/graph.h"

namespace portafilter {

// How a graph's nodes read a value.
struct Uses {
  // Such a value is best on the CPU, where reading it needs no wait.
  bool OnlyAsSizes() const { return as_sizes && !as_data; }

  bool as_data = false;
  bool as_sizes = false;
};

// One for each value.
std::vector<Uses> UsesOf(const Graph& graph);

// The inputs that the caller supplies, with the elements of those that are
// read as sizes.
using InputSpecs = std::map<ValueId, TensorSpec>;

// Makes those inputs variables of those specs, and infers every other type.
// The remaining inputs take the types of their data. What follows from sizes
// that only a run computes is left partly unknown. An error is one that running
// the graph would give.
Status InferTypes(Graph& graph, const InputSpecs& fed);

// The first half of that: it leaves the nodes alone.
Status TypeInputs(Graph& graph, const InputSpecs& fed);

// Sets the types of one node's outputs.
Status InferNode(Graph& graph, const Node& node);

// Graph::MakeNode, and then InferNode.
StatusOr<Node> MakeInferredNode(Graph& graph, OperatorDef def,
                                std::vector<ValueId> inputs,
                                std::vector<ValueId> outputs);

// The outputs' specs, when all is known of the inputs.
StatusOr<TensorSpecs> InferSpecs(const Node& node, TensorSpecs inputs);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_INFERENCE_H_
