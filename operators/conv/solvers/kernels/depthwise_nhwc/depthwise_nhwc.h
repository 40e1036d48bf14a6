// The data passes of channels-last depthwise layers with small square kernels,
// in float32 arithmetic. A NaN in the image reaches only what depends on it.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_NHWC_DEPTHWISE_NHWC_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_NHWC_DEPTHWISE_NHWC_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& DepthwiseNhwcSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_NHWC_DEPTHWISE_NHWC_H_
