#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_KERNEL_H_

#include "operators/conv/solver.h"
#include "operators/conv/solvers/kernels/narrow_groups/tiling.h"

namespace portafilter::narrow_groups {

// One kernel for all the problem's passes, and then the sums of its partials.
ConvPlan MakePlan(const ConvProblem& problem, const Mapping& mapping,
                  const Tiling& tiling);

}  // namespace portafilter::narrow_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_KERNEL_H_
