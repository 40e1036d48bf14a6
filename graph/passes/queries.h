// Asks a node's traits what it does with the inputs that it has.
#ifndef PORTAFILTER_GRAPH_PASSES_QUERIES_H_
#define PORTAFILTER_GRAPH_PASSES_QUERIES_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/status.h"
#include "graph/graph.h"

namespace portafilter {

// Nothing if the query is null, or the node's types are not complete.
std::optional<Shape> Ask(const Graph& graph, const Node& node, AxisQuery query);

// Assumes that the answer stays as it is. Returns whether it may.
bool AssumeAnswer(Graph& graph, const Node& node, AxisQuery query);

// What the node does to each of its first input's channels, if that is to scale
// and shift them by constants. Both lists have `channels` values.
StatusOr<std::optional<ChannelAffine>> AffineOf(const Graph& graph,
                                                const Node& node, size_t axis,
                                                int64_t channels);

// Whether each element of its one result follows from one of each input, and
// the CPU can compute it.
bool IsElementwise(const Graph& graph, const Node& node);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_QUERIES_H_
