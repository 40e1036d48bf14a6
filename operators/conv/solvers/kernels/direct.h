// `direct`: plain loops, for whatever no other solver takes.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DIRECT_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DIRECT_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& DirectSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DIRECT_H_
