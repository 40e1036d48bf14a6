// Transpose, NCHW2NHWC, NHWC2NCHW and ChannelShuffle, and their gradients.
#ifndef PORTAFILTER_OPERATORS_LAYOUT_TRANSPOSE_H_
#define PORTAFILTER_OPERATORS_LAYOUT_TRANSPOSE_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterTransposes(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_LAYOUT_TRANSPOSE_H_
