// Reads and computes a graph's constants, on the CPU.
#ifndef PORTAFILTER_GRAPH_PASSES_CONSTANTS_H_
#define PORTAFILTER_GRAPH_PASSES_CONSTANTS_H_

#include <memory>
#include <string>
#include <vector>

#include "core/status.h"
#include "core/tensor.h"
#include "graph/graph.h"

namespace portafilter {

// The constant's own tensor, or a copy if that is on a GPU.
StatusOr<std::shared_ptr<const Tensor>> ConstantOnCpu(const Graph& graph,
                                                      ValueId id);

// Whether the node's inputs from index `first` on are constants.
bool ReadsConstants(const Graph& graph, const Node& node, size_t first);

// Whether it is a constant with one float.
bool IsScalar(const Value& value);

// A new constant of rank 1.
StatusOr<ValueId> AddList(Graph& graph, const std::string& base, DataType type,
                          const std::vector<double>& values);

// Whether the node is pure, and the CPU can compute it.
bool RunsOnCpu(const Graph& graph, const Node& node);

// Runs a node whose inputs have their data, and makes its outputs constants.
Status Precompute(Graph& graph, const Node& node);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_CONSTANTS_H_
