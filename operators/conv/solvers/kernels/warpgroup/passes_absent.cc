// Stands in for the kernels in a build that is not for compute capability 9.0.
#include "operators/conv/solvers/kernels/warpgroup/passes.h"

namespace portafilter::warpgroup {
namespace {

Status NotBuilt() {
  return Unsupported(
      "this build lacks its kernels; add 90 to PORTAFILTER_CUDA_ARCHITECTURES");
}

}  // namespace

StatusOr<std::vector<Tiling>> DataTilings(const ConvRequest& /*request*/) {
  return NotBuilt();
}

StatusOr<std::vector<Tiling>> FilterTilings(const ConvRequest& /*request*/) {
  return NotBuilt();
}

}  // namespace portafilter::warpgroup
