// Shared memory: one ring of stages for boxes and one for weights, with their
// barriers.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_RINGS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_RINGS_H_

#include "core/cuda/warp.h"
#include "operators/conv/solvers/kernels/halo/task.h"

namespace portafilter::halo {

inline constexpr int kWarpsInGroup = kWarpgroupSize / kWarpSize;

// A stage is loaded, then perhaps transformed, and then spent.
enum Event { kLoaded = 0, kTransformed = 8, kSpent = 16 };
inline constexpr int kStageBarrierBytes = 24;

// One thread's way round a ring.
class Ring {
 public:
  __device__ __forceinline__ Ring(const RingShape& shape, uint32_t base,
                                  uint32_t barriers)
      : shape_(shape), base_(base), barriers_(barriers) {}

  // Addresses in shared memory.
  __device__ __forceinline__ uint32_t stage() const {
    return base_ + shape_.first + index_ * shape_.stage_bytes;
  }
  __device__ __forceinline__ uint32_t barrier(Event event) const {
    return barriers_ + index_ * kStageBarrierBytes + event;
  }

  __device__ __forceinline__ void WaitUntil(Event event) const {
    WaitForPhase(barrier(event), parity_);
  }
  // For the end of the stage's last use, if it had one.
  __device__ __forceinline__ void WaitUntilFree() const {
    WaitForPhase(barrier(kSpent), parity_ ^ 1);
  }

  __device__ __forceinline__ void Advance() {
    if (++index_ < shape_.stages.value()) return;
    index_ = 0;
    parity_ ^= 1;
  }
  __device__ __forceinline__ void Skip(int stages) {
    const auto [laps, index] = shape_.stages.Divide(index_ + stages);
    index_ = index;
    parity_ ^= laps & 1;
  }
  __device__ __forceinline__ void Rewind() { index_ = parity_ = 0; }

 private:
  const RingShape& shape_;
  uint32_t base_, barriers_;
  int index_ = 0;
  int parity_ = 0;
};

class SharedLayout {
 public:
  // The whole block calls it.
  __device__ __forceinline__ explicit SharedLayout(const Task& task)
      : task_(task),
        base_(RoundUp(SharedAddress(DynamicSharedMemory()), kStageAlignment)) {
    const int thread = threadIdx.x;
    if (thread < kStages) {
      const uint32_t barriers = StageBarriers(thread);
      InitBarrier(barriers + kLoaded, 1);
      InitBarrier(barriers + kTransformed, kWarpgroupSize);
      InitBarrier(barriers + kSpent,
                  (task.cooperative ? 2 : 1) * kWarpsInGroup);
      if (thread < 2) InitBarrier(turn(thread), kWarpsInGroup);
      FenceForTensorCores();
    }
    __syncthreads();
  }

  __device__ __forceinline__ Ring inputs() const {
    return {task_.inputs, base_, StageBarriers(0)};
  }
  __device__ __forceinline__ Ring weights() const {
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
