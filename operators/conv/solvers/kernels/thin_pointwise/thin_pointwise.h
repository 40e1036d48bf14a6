// The forward pass of channels-last 1x1 layers that read few channels, which
// memory bounds. A NaN reaches only what depends on it.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_THIN_POINTWISE_THIN_POINTWISE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_THIN_POINTWISE_THIN_POINTWISE_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& ThinPointwiseSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_THIN_POINTWISE_THIN_POINTWISE_H_
