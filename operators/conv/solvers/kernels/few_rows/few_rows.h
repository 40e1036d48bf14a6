// Small channels-last 1x1 layers, such as those of squeeze-and-excite, whose
// time is all latency. A few lanes share each output, with no tile to set up.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_ROWS_FEW_ROWS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_ROWS_FEW_ROWS_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& FewRowsSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_ROWS_FEW_ROWS_H_
