// Channels-last depthwise and grouped layers in 16 bits on Hopper. See
// docs/kernels/halo_groups.md.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_HALO_GROUPS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_HALO_GROUPS_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& HaloGroupsSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_HALO_GROUPS_H_
