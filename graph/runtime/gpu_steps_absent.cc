// Takes the place of gpu_steps.cc in a build without the CUDA toolkit.
#include "core/cuda/runtime.h"
#include "graph/runtime/gpu_steps.h"

namespace portafilter {

StatusOr<std::vector<double>> TimeStepsOnGpu(size_t /*count*/,
                                             const Steps& /*steps*/) {
  return QueryCuda().status();
}

}  // namespace portafilter
