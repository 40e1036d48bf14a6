// Layers with many channels on the warpgroup products of compute
// capability 9.0. It reads and writes channels-first tensors where they lie, so
// it needs no copies, and it loads each value once for many taps.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_WARPGROUP_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_WARPGROUP_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& WarpgroupSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_WARPGROUP_H_
