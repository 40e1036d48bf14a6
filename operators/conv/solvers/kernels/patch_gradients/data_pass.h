// One warpgroup's share of the data pass.
//
// The product is transposed: the target's columns lie along M. A thread thus
// has two of them at many windows, and their statistics cost it four registers.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_DATA_PASS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_DATA_PASS_H_

#include "core/cuda/warp.h"
#include "operators/conv/solvers/kernels/patch_gradients/task.h"

namespace portafilter::patch_gradients {

__device__ __forceinline__ void StoreResult(const Task& task,
                                            const Corner& corner, int block,
                                            uint32_t box) {
  corner.Of(task, task.target, block,
            [&](const int(&at)[5]) { StoreBox(box, task.out_map, at); });
}

// Waits for the results that a stage holds, and stores them.
__device__ __forceinline__ void StoreResultsInStage(const Task& task, int tile,
                                                    const BoxRing& ring) {
  const Corner corner(task, tile);
  ring.WaitUntil(kTransformed);
  if (!LeadsWarp()) return;
#pragma unroll 1
  for (int i = 0; i < task.target_blocks; ++i) {
    StoreResult(task, corner, Slice(task).first_block + i,
                ring.stage() + ImageBox(task, kCorrelatedImage, i));
  }
  WaitForStores<0>();
}

template <typename T, bool kWritesX, Mode kMode>
class DataPass {
 public:
  // Of those that run the data pass, this is that warpgroup.
  __device__ __forceinline__ DataPass(const Task& task, int group, int warp)
      : task_(task), slice_(task), group_(group), warp_(warp) {}

  // The warpgroups take the blocks in turn, across tiles.
  __device__ __forceinline__ void Run(BoxRing ring) {
    int block = group_;
    for (int tile = slice_.part; tile < task_.tiles; tile += task_.parts) {
      const Corner corner(task_, tile);
      ring.WaitUntil(kLoaded);
      const auto release_if = [&](bool done) {
        __syncwarp();
        ArriveIf(done && LeadsWarp(), ring.barrier(kSpent));
      };
      release_if(block >= task_.target_blocks);
#pragma unroll 1
      for (; block < task_.target_blocks; block += kGroups) {
        float sums[1][kBlock / 2] = {};
        Multiply(ring.stage(), block, sums);
        release_if(!kInPlace && block + kGroups >= task_.target_blocks);
        Store(sums[0], ring.stage(), corner, block);
      }
      block -= task_.target_blocks;
      if constexpr (kInPlace) {
        FenceForTensorCores();
        ring.Leave(kTransformed);
      } else {
        ring.Advance();
      }
    }
    if (Leads()) WaitForStores<0>();
    if constexpr (kMode != Mode::kGradients) StoreStatistics();
  }

 private:
  static constexpr int kGroups = DataGroups(kMode);
  static constexpr int kBuffers = ResultBuffers(kMode) / kGroups;
  // The results take the place of the box that they are correlated with, and
  // another warp stores them.
  static constexpr bool kInPlace = kBuffers == 0;

  static __device__ __forceinline__ int lane() {
    return threadIdx.x % kWarpSize;
  }
  static __device__ __forceinline__ bool Leads() {
    return threadIdx.x % kWarpgroupSize == 0;
  }

  static __device__ __forceinline__ float HalfOf(uint32_t word, int half) {
    T value;
    value.bits = static_cast<uint16_t>(word >> 16 * half);
    return value;
  }

  __device__ __forceinline__ void Multiply(uint32_t stage, int block,
                                           float (&sums)[1][kBlock / 2]) const {
    const int blocks = task_.source_blocks.value();
    uint32_t weights = task_.ring.other_bytes() + block * blocks * kBlockBytes;
    int source = 0;
    SettleSums(sums);
#pragma unroll 1
    do {
      BeginProducts();
#pragma unroll
      for (int step = 0; step < kBlock / kStepRows; ++step) {
        WarpgroupMma<T, kWritesX, false>(
            sums[0],
            kWritesX ? DownRows(weights, step) : AlongRows(weights, step),
            AlongRows(stage + source * kBlockBytes, step));
      }
      CommitProducts();
      weights += kBlockBytes;
    } while (++source < blocks);
    SettleSums(sums);
  }

  // This lane's row of the warp's four matrices at those 16 windows of a box.
  __device__ __forceinline__ uint32_t MatrixRow(uint32_t box, int step) const {
    return box + step * kStepRows * kRowBytes +
           Swizzle((lane() / 16 * 8 + lane() % 8) * kRowBytes +
                       warp_ * kWarpRows * 2 + lane() / 8 % 2 * 16,
                   kRowBytes);
  }

  // Waits until the results may be written there.
  __device__ __forceinline__ uint32_t ClaimBuffer(uint32_t stage, int block) {
    if constexpr (kInPlace) {
      return stage + ImageBox(task_, kCorrelatedImage, block);
    } else {
      if (Leads()) WaitForStores<kBuffers - 1>();
      SyncWarpgroup(group_);
      return task_.ring.other_bytes() +
             (Products(task_) + group_ * kBuffers + stored_++ % kBuffers) *
                 kBlockBytes;
    }
  }

  // Takes eight sums through the steps, and adds them to the `statistics` of
  // this lane's two columns.
  __device__ __forceinline__ void Finish(const float* sums, uint32_t stage,
                                         int block, int step,
                                         uint32_t (&results)[4],
                                         float (&statistics)[4]) const {
    uint32_t images[kMostImages][4] = {};
#pragma unroll
    for (int i = 0; kInPlace && i < kMostImages; ++i) {
      if (i == kAddendImage && i == task_.images) break;
      LoadMatrices<true>(
          images[i],
          SharedPointer(MatrixRow(stage + ImageBox(task_, i, block), step)));
    }
#pragma unroll
    for (int m = 0; m < 4; ++m) {
      float pair[2] = {sums[2 * m], sums[2 * m + 1]};
#pragma unroll
      for (int j = 0; kInPlace && j < 2; ++j) {
        pair[j] = task_.slope(HalfOf(images[kInputImage][m], j),
                              pair[j] + HalfOf(images[kAddendImage][m], j));
      }
      results[m] = PackPair<T>(pair[0], pair[1]);
      const uint32_t others =
          kInPlace ? images[kCorrelatedImage][m] : results[m];
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        statistics[m % 2 * 2] += HalfOf(results[m], j);
        statistics[m % 2 * 2 + 1] += HalfOf(results[m], j) * HalfOf(others, j);
      }
    }
  }

  __device__ __forceinline__ void Store(const float (&sums)[kBlock / 2],
                                        uint32_t stage, const Corner& corner,
                                        int block) {
    const uint32_t buffer = ClaimBuffer(stage, block);
    float statistics[4] = {};
#pragma unroll
    for (int step = 0; step < kBlock / kStepRows; ++step) {
      uint32_t results[4];
      Finish(sums + 8 * step, stage, block, step, results, statistics);
      StoreTransposedMatrices(MatrixRow(buffer, step), results);
    }
    if constexpr (!kInPlace) {
      FenceForTensorCores();
      SyncWarpgroup(group_);
      if (Leads())
        StoreResult(task_, corner, slice_.first_block + block, buffer);
      __syncwarp();
    }
    if constexpr (kMode != Mode::kGradients) AddToTotals(statistics, block);
  }

  // Four lanes share two columns, and each keeps one of their four statistics.
  __device__ __forceinline__ void AddToTotals(const float (&statistics)[4],
                                              int block) {
    const double own = FoldLanes(FoldLanes(statistics[0], statistics[2], 2),
                                 FoldLanes(statistics[1], statistics[3], 2), 1);
#pragma unroll
    for (int i = 0; i < kMostSummedBlocks; ++i) {
      if (i == block) totals_[i] += own;
    }
  }

  __device__ __forceinline__ void StoreStatistics() const {
    const Task::Matrix& target = task_.target;
#pragma unroll
    for (int i = 0; i < kMostSummedBlocks; ++i) {
      const auto [run, first] = target.PlaceOf(slice_.first_block + i);
      const int column =
          first + warp_ * kWarpRows + lane() / 2 % 2 * 8 + lane() / 4;
      if (i >= task_.target_blocks || run >= target.runs ||
          column >= target.run) {
        continue;
      }
      const int64_t row = (slice_.part * kGroups + group_) * target.runs + run;
      task_.partial_statistics[2 * (row * target.run + column) + lane() % 2] =
          static_cast<float>(totals_[i]);
    }
  }

  const Task& task_;
  Slice slice_;
  int group_, warp_;
  unsigned stored_ = 0;
  double totals_[kMostSummedBlocks] = {};
};

}  // namespace portafilter::patch_gradients

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_DATA_PASS_H_
