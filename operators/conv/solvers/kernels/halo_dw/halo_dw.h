// The channels-last filter gradient in 16 bits on Hopper. See
// docs/kernels/halo_dw.md.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_DW_HALO_DW_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_DW_HALO_DW_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& HaloDwSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_DW_HALO_DW_H_
