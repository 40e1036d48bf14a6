// Channels-last data passes in 16 bits on Hopper, with every fusion. See
// docs/kernels/halo.md.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_HALO_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_HALO_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& HaloSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_HALO_H_
