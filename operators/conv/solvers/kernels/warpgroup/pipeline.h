// A block is four warpgroups. The first two, the loaders, fill a ring of stages
// in shared memory, and the other two multiply what they find there.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_PIPELINE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_PIPELINE_H_

#include <algorithm>

#include "core/cuda/hopper.h"
#include "core/cuda/runtime.h"
#include "core/cuda/warp.h"

namespace portafilter::warpgroup {

inline constexpr int kLoaders = 2 * kWarpgroupSize;
inline constexpr int kLoadingWarps = kLoaders / kWarpSize;
inline constexpr int kMultiplyingWarps = 8;
inline constexpr int kThreads = kLoaders + kMultiplyingWarps * kWarpSize;
// What one step of the products takes from each row and column.
inline constexpr int kStepBytes = 32;

// A loader and a multiplying thread have this many between them.
inline constexpr int kRegistersOfBoth = 256;

struct RingShape {
  static constexpr int kMostStages = 8;
  static constexpr int kAlignment = 1024;
  static constexpr int kZeroBytes = 128;
  static constexpr int kOverhead = kAlignment + kZeroBytes + 16 * kMostStages;

  RingShape() = default;
  // As many stages as fit, which may be none.
  RingShape(int64_t bytes, const GpuInfo& gpu)
      : stage_bytes(static_cast<int>(
            RoundUp(std::min<int64_t>(bytes, 1 << 20), kAlignment))),
        stages(std::min(
            (static_cast<int>(gpu.max_shared_bytes) - kOverhead) / stage_bytes,
            kMostStages)) {}

  size_t shared_bytes() const { return stages * stage_bytes + kOverhead; }

  int stage_bytes = 0;
  int stages = 0;
};

// One thread's way round the ring.
class Ring {
 public:
  // The whole block calls it. A stage is full after that many arrivals, and
  // empty once every multiplying thread has arrived.
  __device__ __forceinline__ Ring(const RingShape& shape, int arrivals)
      : shape_(shape) {
    // The shuffle keeps the assembler from working it out again in each step.
    first_ = __shfl_sync(
        kAllLanes,
        RoundUp(SharedAddress(DynamicSharedMemory()), RingShape::kAlignment),
        0);
    zeros_ = first_ + shape.stages * shape.stage_bytes;
    Rewind();
    if (threadIdx.x < RingShape::kMostStages) {
      InitBarrier(full() + kBarrierPair * threadIdx.x, arrivals);
      InitBarrier(empty() + kBarrierPair * threadIdx.x, kThreads - kLoaders);
      reinterpret_cast<uint4*>(SharedPointer(zeros_))[threadIdx.x] = {};
      FenceForTensorCores();
    }
    __syncthreads();
  }

  // Addresses in shared memory.
  __device__ __forceinline__ uint32_t stage() const { return stage_; }
  __device__ __forceinline__ uint32_t full() const { return full_; }
  __device__ __forceinline__ uint32_t empty() const { return full_ + 8; }
  // Of 16 bytes of zeros in the same banks as `row`.
  __device__ __forceinline__ uint32_t ZerosLike(uint32_t row) const {
    return zeros_ | (row & 0x70);
  }

  __device__ __forceinline__ void WaitUntilEmpty() const {
    WaitForPhase(empty(), parity_ ^ 1);
  }
  __device__ __forceinline__ void WaitUntilFull() const {
    WaitForPhase(full(), parity_);
  }
  __device__ __forceinline__ void Advance() {
    stage_ += shape_.stage_bytes;
    full_ += kBarrierPair;
    if (stage_ != zeros_) return;
    Rewind();
    parity_ ^= 1;
  }

 private:
  static constexpr int kBarrierPair = 16;

  __device__ __forceinline__ void Rewind() {
    stage_ = first_;
    full_ = zeros_ + RingShape::kZeroBytes;
  }

  const RingShape& shape_;
  uint32_t first_, zeros_, stage_, full_;
  int parity_ = 0;
};

// A multiplying thread's share of kTiles products of 64 rows by kColumns.
template <int kRowTiles, int kWidth>
struct Sums {
  static constexpr int kTiles = kRowTiles;
  static constexpr int kColumns = kWidth;
  using Rows = uint32_t[kTiles][4];
  // What a loader can keep beside a thread with these sums and two sets of
  // Rows.
  static constexpr int kLoaderRegisters =
      kColumns > 128 ? 48 : (kTiles* kColumns == 256 && kTiles > 2 ? 56 : 72);

  // Row 8 (row % 2) + g of tile row / 2, and column 8 (i / 2) + 2t + i % 2.
  __device__ __forceinline__ float& at(int row, int i) {
    return values[row / 2][i / 2 * 4 + row % 2 * 2 + i % 2];
  }

  // Starts one step, and waits for the step before, whose rows are then free.
  template <typename T>
  __device__ __forceinline__ void Add(const Rows& rows, uint64_t columns) {
    BeginProducts();
#pragma unroll
    for (int m = 0; m < kTiles; ++m)
      WarpgroupMma<T>(values[m], rows[m], columns);
    CommitProducts();
    WaitForProducts<1>();
  }

  // Comes between steps and any other use of the values.
  __device__ __forceinline__ void Settle() {
    WaitForProducts<0>();
#pragma unroll
    for (auto& tile : values) {
#pragma unroll
      for (float& value : tile) Pin(value);
    }
  }

  float values[kTiles][kColumns / 2];
};

// Rounds rows of floats to TF32, which the products would truncate.
template <typename S>
__device__ __forceinline__ void RoundRows(typename S::Rows& rows) {
#pragma unroll
  for (auto& tile : rows) {
#pragma unroll
    for (uint32_t& word : tile) {
      word = RoundToEvenTf32(__uint_as_float(word));
      Pin(word);
    }
  }
}

// The clocks of a multiprocessor for a stage with that many steps of Sums, into
// which that many bytes are loaded. It only has to rank tilings.
inline double StageClocks(int tiles, int columns, int steps, int row_conflicts,
                          int64_t bytes, int stages) {
  constexpr double kSharedBytesPerClock = 128;
  constexpr double kCacheBytesPerClock = 28;
  constexpr double kHandover = 600;
  const double products = 2.0 * tiles * steps;
  const double clocks =
      std::max({products * columns / 2,
                products * (16 * row_conflicts + columns / 4) +
                    1.5 * static_cast<double>(bytes) / kSharedBytesPerClock,
                static_cast<double>(bytes) / kCacheBytesPerClock});
  return (clocks + kHandover) * (stages > 2 ? 1 : 1.02);
}

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_PIPELINE_H_
