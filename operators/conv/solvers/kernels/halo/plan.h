// From a tiling to its kernels.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_PLAN_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_PLAN_H_

#include "operators/conv/solver.h"
#include "operators/conv/solvers/kernels/halo/tiling.h"

namespace portafilter::halo {

StatusOr<ConvPlan> MakePlan(const ConvProblem& problem, const Tiling& tiling);

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_PLAN_H_
