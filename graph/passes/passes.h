// The optimizing passes. Each stands alone, and has a file of its own. They
// take a graph whose types are inferred, and go by its operators' traits.
#ifndef PORTAFILTER_GRAPH_PASSES_PASSES_H_
#define PORTAFILTER_GRAPH_PASSES_PASSES_H_

#include <optional>

#include "core/data_type.h"
#include "core/status.h"
#include "graph/graph.h"
#include "graph/passes/options.h"

namespace portafilter {

// The result suits variables of the same types and ranks: at other sizes it
// gives the same outputs, or else a shape error.
Status RunPasses(Graph& graph, const OptimizeOptions& options);

// What depends only on constants becomes a constant.
Status FoldConstants(Graph& graph);

// A run of operators that scale and shift each channel by constants goes into
// the filter and bias of the convolution before it. Without one, it becomes a
// single AffineChannel. The new parameters must fit their type, and the
// `precision` that they will be lowered to.
Status FoldChannelArithmetic(Graph& graph, std::optional<DataType> precision);

// A convolution takes over the sum with a tensor of its output's shape, and the
// activation after that, however it is spelt.
Status FuseEpilogues(Graph& graph);

// float32 convolutions and FC, and what follows them, compute in the 16-bit
// `type`.
Status LowerPrecision(Graph& graph, DataType type);

// NCHW convolutions, and what follows them, become NHWC. Their filters must be
// constant, unless `any_filter`.
Status KeepChannelsLast(Graph& graph, bool any_filter);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_PASSES_H_
