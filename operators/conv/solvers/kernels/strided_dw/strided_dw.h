// `strided_dw`: dW of wide 16-bit NCHW layers with a stride of 2 along the
// width, on Hopper. It reads X where it lies. See docs/kernels/strided_dw.md.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_DW_STRIDED_DW_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_DW_STRIDED_DW_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& StridedDwSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_DW_STRIDED_DW_H_
