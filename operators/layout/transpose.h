// Transpose, NCHW2NHWC, NHWC2NCHW and ChannelShuffle, and their gradients.
#ifndef PORTAFILTER_OPERATORS_LAYOUT_TRANSPOSE_H_
#define PORTAFILTER_OPERATORS_LAYOUT_TRANSPOSE_H_

#include "core/registry.h"
#include "core/status.h"
#include "core/tensor.h"
#include "operators/common/indexing.h"

namespace portafilter {

// to[i] = from[index.Offset(i)]. `to` has `from`'s type, and index.count()
// elements.
Status CopyStrided(const Context& context, const Tensor& from,
                   const StridedIndex& index, Tensor& to);

Status RegisterTransposes(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_LAYOUT_TRANSPOSE_H_
