// Shared memory: one ring of stages for boxes and one for weights, with their
// barriers.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_RINGS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_RINGS_H_

#include "operators/conv/solvers/kernels/halo/task.h"

namespace portafilter::halo {

class SharedLayout {
 public:
  // The whole block calls it.
  __device__ __forceinline__ explicit SharedLayout(const Task& task)
      : task_(task), base_(StartOfStages()) {
    const int thread = threadIdx.x;
    if (thread < kStages) {
      InitStage(StageBarriers(thread), kWarpgroupSize,
                (task.cooperative ? 2 : 1) * kWarpsInGroup);
      if (thread < 2) InitBarrier(turn(thread), kWarpsInGroup);
      FenceForTensorCores();
    }
    __syncthreads();
  }

  __device__ __forceinline__ BoxRing inputs() const {
    return {task_.inputs, base_, StageBarriers(0)};
  }
  __device__ __forceinline__ BoxRing weights() const {
    return {task_.weights, base_, StageBarriers(kMostInputStages)};
  }
  // Its phase ends when that multiplying warpgroup may start a job.
  __device__ __forceinline__ uint32_t turn(int warpgroup) const {
    return StageBarriers(kStages) + 8 * warpgroup;
  }
  __device__ __forceinline__ uint32_t statistics() const {
    return base_ + task_.statistics_start;
  }

 private:
  static constexpr int kStages = kMostInputStages + kMostWeightStages;
  static_assert((kStages + 1) * kStageBarrierBytes <= kBarrierBytes);

  __device__ __forceinline__ uint32_t StageBarriers(int stage) const {
    return base_ + task_.barriers_start + stage * kStageBarrierBytes;
  }

  const Task& task_;
  uint32_t base_;
};

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_RINGS_H_
