// Depthwise convolutions in NCHW: each group has one channel of X.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_SOLVERS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_SOLVERS_H_

#include "operators/conv/solver.h"

namespace portafilter {

// Any kernel, as banded matrix products on tensor cores. A NaN may spread to
// the outputs of its plane that are near its window, and to its filter's dW.
const ConvSolver& DepthwiseBandSolver();

// Short 1D filters with a stride of one. The backward pass is one kernel.
const ConvSolver& DepthwiseLineSolver();

// Long 1D filters with a stride of one, without tensor cores.
const ConvSolver& DepthwiseLongSolver();

// Small 2D filters with a stride of one or two. The backward pass is one
// kernel.
const ConvSolver& DepthwiseStripSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_SOLVERS_H_
