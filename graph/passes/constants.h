// Reads and computes a graph's constants, on the CPU.
#ifndef PORTAFILTER_GRAPH_PASSES_CONSTANTS_H_
#define PORTAFILTER_GRAPH_PASSES_CONSTANTS_H_

#include <memory>

#include "core/status.h"
#include "core/tensor.h"
#include "graph/graph.h"

namespace portafilter {

// The constant's own tensor, or a copy if that is on a GPU.
StatusOr<std::shared_ptr<const Tensor>> ConstantOnCpu(const Graph& graph,
                                                      ValueId id);

// Whether the node's inputs from index `first` on are constants.
bool ReadsConstants(const Graph& graph, const Node& node, size_t first);

// Runs a node whose inputs are constants, and makes its outputs constants.
Status Precompute(Graph& graph, const Node& node);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_CONSTANTS_H_
