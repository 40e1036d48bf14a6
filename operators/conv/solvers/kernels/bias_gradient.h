// `bias_gradient`: sums a tensor by channel, at memory speed.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_BIAS_GRADIENT_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_BIAS_GRADIENT_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& BiasGradientSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_BIAS_GRADIENT_H_
