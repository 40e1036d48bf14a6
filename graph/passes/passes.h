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

// The result suits variables of the same types and ranks, if its assumptions
// hold: at other sizes it gives the same outputs, or else a shape error.
Status RunPasses(Graph& graph, const OptimizeOptions& options);

// What depends only on constants becomes a constant. What also depends on sizes
// becomes a derived value.
Status FoldConstants(Graph& graph);

// Drops operators that change nothing, puts the constant of a sum or product
// second, and has a softmax take over the replacing of its NaN by 0.
Status Simplify(Graph& graph);

// A product with a constant matrix becomes FC, or a pointwise convolution, into
// which more can be fused.
Status TurnProductsIntoLayers(Graph& graph);

// A norm that is spelt out as small operators becomes one.
Status CondenseNorms(Graph& graph);

// A run of operators that scale and shift each channel by constants goes into
// the parameters of the layer or norm before it. Without one, it becomes a
// single AffineChannel. The new parameters must fit their type, and the
// `precision` that they will be lowered to.
Status FoldChannelArithmetic(Graph& graph, std::optional<DataType> precision);

// A convolution takes over the zero padding before it. In 16 bits it also takes
// over nearest upsampling, by becoming a ConvTranspose with less to compute.
Status FoldIntoWindows(Graph& graph, std::optional<DataType> precision);

// A convolution takes over the sum with a tensor of its output's shape, and the
// activation after that, however it is spelt.
Status FuseEpilogues(Graph& graph);

// Any other activation that is spelt out becomes one operator.
Status CondenseActivations(Graph& graph);

// float32 convolutions and FC, and what follows them, compute in the 16-bit
// `type`.
Status LowerPrecision(Graph& graph, DataType type);

// NCHW convolutions, and what follows them, become NHWC. Their filters must be
// constant, unless `any_filter`.
Status KeepChannelsLast(Graph& graph, bool any_filter);

// Consecutive permutations become one, or none.
Status MergeTransposes(Graph& graph);

// A 16-bit NHWC batch norm in training becomes FusedNorm, and takes over the
// sum and the activation after it.
Status FuseTrainingNorms(Graph& graph);

// In a net that has been differentiated, the convolutions beside a 16-bit
// FusedNorm find its sums: the one before it forwards, and the gradient of the
// one after it backwards.
Status MoveNormSums(Graph& graph);

// A 16-bit NHWC convolution becomes FusedConv, which has no gradient. It takes
// over the concatenation, norm, gate and element-wise steps around it, and
// gives a norm or a mean after it their sums.
Status FuseSteps(Graph& graph);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_PASSES_H_
