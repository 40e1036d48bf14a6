// Stands in for the kernels in a build that is not for compute capability 9.0.
#include "operators/conv/solvers/kernels/halo_dw/plan.h"

namespace portafilter::halo_dw {

Status CheckBuilt() {
  return Unsupported(
      "this build lacks its kernels; add 90 to PORTAFILTER_CUDA_ARCHITECTURES");
}

StatusOr<ConvPlan> MakePlan(const ConvProblem& /*problem*/,
                            const Tiling& /*tiling*/) {
  return CheckBuilt();
}

}  // namespace portafilter::halo_dw
