// The optimizing passes. Each stands alone, and has a file of its own.
#ifndef PORTAFILTER_OPERATORS_OPTIMIZE_PASSES_H_
#define PORTAFILTER_OPERATORS_OPTIMIZE_PASSES_H_

#include <optional>

#include "core/data_type.h"
#include "core/status.h"

namespace portafilter {

class Draft;

// A run of test-mode SpatialBN, AffineChannel, Scale, and Mul and Add by
// per-channel constants goes into the filter and bias of the convolution before
// it. Without one, it becomes a single AffineChannel. The new parameters must
// fit their type, and the `precision` that they will be lowered to.
Status FoldChannelArithmetic(Draft& draft, std::optional<DataType> precision);

// A convolution takes over the sum with a tensor of its output's shape, and the
// activation after that.
Status FuseEpilogues(Draft& draft);

// float32 convolutions and FC, and what follows them, compute in the 16-bit
// `type`.
Status LowerPrecision(Draft& draft, DataType type);

// NCHW convolutions, and what follows them, become NHWC. Their filters must be
// constant, unless `any_filter`.
Status KeepChannelsLast(Draft& draft, bool any_filter);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_OPTIMIZE_PASSES_H_
