// Computes a few nodes on made-up values, to find out what function they are.
#ifndef PORTAFILTER_GRAPH_PASSES_PROBE_H_
#define PORTAFILTER_GRAPH_PASSES_PROBE_H_

#include <cstddef>
#include <map>
#include <vector>

#include "core/status.h"
#include "graph/graph.h"

namespace portafilter {

// Runs those nodes on the CPU in float64, and adds their results to `values`.
// What they read must be there, or be a constant.
Status Probe(const Graph& graph, const std::vector<size_t>& nodes,
             std::map<ValueId, Tensor>& values);

// The rounding of a constant of theirs, such as 1/6: to float32 in an argument,
// or to the type of its tensor. `type` is that of their results.
double ToleranceOf(const Graph& graph, const std::vector<size_t>& nodes,
                   DataType type);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_PROBE_H_
