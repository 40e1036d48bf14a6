// A ring of stages in shared memory, which the copy engine fills. For .cu
// files.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_BOX_RING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_BOX_RING_H_

#include "core/cuda/divisor.h"
#include "core/cuda/tensor_map.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/boxes.h"

namespace portafilter {

// A stage is loaded, then perhaps transformed in place, and then spent.
enum StageEvent { kLoaded = 0, kTransformed = 8, kSpent = 16 };

struct BoxRingShape {
  int first;  // From the start of the stages in shared memory.
  int stage_bytes;
  Divisor stages;
};

__device__ __forceinline__ uint32_t StartOfStages() {
  return RoundUp(SharedAddress(DynamicSharedMemory()), kStageAlignment);
}

__device__ __forceinline__ bool LeadsWarp() {
  return threadIdx.x % kWarpSize == 0;
}

// The shuffle shows the compiler that all lanes take the same branches.
__device__ __forceinline__ int UniformWarp() {
  return __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0);
}

// One thread's way round a ring.
class BoxRing {
 public:
  __device__ __forceinline__ BoxRing(const BoxRingShape& shape, uint32_t base,
                                     uint32_t barriers)
      : shape_(shape), base_(base), barriers_(barriers) {}

  // Addresses in shared memory.
  __device__ __forceinline__ uint32_t stage() const {
    return base_ + shape_.first + index_ * shape_.stage_bytes;
  }
  __device__ __forceinline__ uint32_t barrier(StageEvent event) const {
    return barriers_ + index_ * kStageBarrierBytes + event;
  }

  __device__ __forceinline__ void WaitUntil(StageEvent event) const {
    WaitForPhase(barrier(event), parity_);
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

  // Has one lane start the copies into the next stage, once that is free.
  template <typename Copy>
  __device__ __forceinline__ void Fill(const Copy& copy) {
    WaitForPhase(barrier(kSpent), parity_ ^ 1);
    if (LeadsWarp()) {
      copy();
      Arrive(barrier(kLoaded));
    }
    __syncwarp();
    Advance();
  }

  // Counts the whole warp as one arrival, and goes on to the next stage.
  __device__ __forceinline__ void Leave(StageEvent event) {
    __syncwarp();
    ArriveIf(LeadsWarp(), barrier(event));
    Advance();
  }

 private:
  const BoxRingShape& shape_;
  uint32_t base_, barriers_;
  int index_ = 0;
  int parity_ = 0;
};

__device__ __forceinline__ void InitStage(uint32_t barriers, int transformers,
                                          int spenders) {
  InitBarrier(barriers + kLoaded, 1);
  InitBarrier(barriers + kTransformed, transformers);
  InitBarrier(barriers + kSpent, spenders);
}

// A RingMemory, as its kernel sees it.
class SoleRing {
 public:
  SoleRing() = default;
  explicit SoleRing(const RingMemory& memory)
      : shape_{0, memory.stage_bytes, Divisor(memory.stages)},
        other_(memory.stages * memory.stage_bytes),
        barriers_(other_ + memory.other_bytes) {}

  // The whole block calls it, and synchronizes. Those are counts of arrivals.
  __device__ __forceinline__ BoxRing Start(int transformers,
                                           int spenders) const {
    const uint32_t barriers = StartOfStages() + barriers_;
    if (threadIdx.x < RingMemory::kMostStages) {
      InitStage(barriers + threadIdx.x * kStageBarrierBytes, transformers,
                spenders);
      FenceForTensorCores();
    }
    __syncthreads();
    return {shape_, StartOfStages(), barriers};
  }

  __device__ __forceinline__ uint32_t other_bytes() const {
    return StartOfStages() + other_;
  }

 private:
  BoxRingShape shape_;
  int other_, barriers_;
};

// Comes between products and any other use of their sums.
template <typename Array>
__device__ __forceinline__ void SettleSums(Array& sums) {
  WaitForProducts<0>();
#pragma unroll
  for (auto& product : sums) {
#pragma unroll
    for (float& sum : product) Pin(sum);
  }
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_BOX_RING_H_
