// `strided_signal`: wide 1D layers with stride 2, in NCHW and 16 bits, on
// Hopper. It reads X, and writes Y and dX, where they lie.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_STRIDED_SIGNAL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_STRIDED_SIGNAL_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& StridedSignalSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_STRIDED_SIGNAL_H_
