#include "operators/common/cuda_backend.h"
#include "operators/fused_norm/forward_job.h"
#include "operators/fused_norm/gradient_job.h"
#include "operators/fused_norm/running_job.h"
#include "operators/fused_norm/sweep_kernel.h"

namespace portafilter {

template <typename Pass>
StatusOr<int64_t> Sweep(const CudaBackend& backend, const SweepShape& shape,
                        const Pass& pass, SumPair* pairs) {
  int device = 0;
  int multiprocessors = 0;
  PF_RETURN_IF_ERROR(PF_CUDA(cudaGetDevice, &device));
  PF_RETURN_IF_ERROR(PF_CUDA(cudaDeviceGetAttribute, &multiprocessors,
                             cudaDevAttrMultiProcessorCount, device));
  return LaunchSweep(shape, pass, pairs, multiprocessors, backend.stream);
}

template Status RunOnCuda(const FusedNormJob&, Stream);
template Status RunOnCuda(const FusedNormGradientJob&, Stream);
template Status RunOnCuda(const RunningStatisticsJob&, Stream);

}  // namespace portafilter
