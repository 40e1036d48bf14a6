// dX. The taps alternate between the two phases, each of which has its own
// sums. So no product is of zeros, and a thread ends with four neighbouring
// values.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_DATA_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_DATA_KERNEL_H_

#include "operators/conv/solvers/kernels/strided_signal/tile_loop.h"

namespace portafilter::strided_signal {

inline constexpr int kYRowBytes = 2 * kStageFilters;

struct DataTask {
  TensorMap w_map, y_map;
  TileLoop loop;
  Taps taps;
  int y_rows;
  int channels, length;
  void* dx;
};

using DataSums = float[kStride][kTilePairs / 2];

template <int kTaps>
__device__ __forceinline__ void LoadStage(const DataTask& task,
                                          const TilePlace& tile, int stage,
                                          const BoxRing& ring) {
#pragma unroll
  for (int i = 0; i < 2 * kTaps; ++i) {
    CopyBox(ring.stage() + i * kWBoxBytes, task.w_map,
            {tile.across * kTileSide + i / kTaps * kRowValues, i % kTaps,
             stage * kStageFilters},
            kWBoxBytes, ring.barrier(kLoaded));
  }
  CopyBox(ring.stage() + 2 * kTaps * kWBoxBytes, task.y_map,
          {stage * kStageFilters,
           tile.along * kTilePairs - task.taps.Shift(kTaps - 1), tile.sample},
          task.y_rows * kYRowBytes, ring.barrier(kLoaded));
}

template <typename T>
__device__ __forceinline__ void StoreTile(const DataTask& task,
                                          const TilePlace& tile,
                                          const DataSums& sums) {
  const uint32_t order = task.taps.Phase(0) == 0 ? 0x3210 : 0x1032;
  const int first = kStride * (tile.along * kTilePairs + threadIdx.x % 4 * 2);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int channel = tile.across * kTileSide + half * 8 +
                        (threadIdx.x - kWarpgroupSize) / kWarpSize * 16 +
                        threadIdx.x % kWarpSize / 4;
    T* const to =
        static_cast<T*>(task.dx) + first +
        (int64_t{tile.sample} * task.channels + channel) * task.length;
    const int left = channel < task.channels ? task.length - first : 0;
#pragma unroll
    for (int pair = 0; pair < kTilePairs; pair += 8) {
      uint32_t words[2];
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const int i = pair / 2 + 2 * half + j;
        words[j] = __byte_perm(PackPair<T>(sums[0][i], sums[1][i]), 0, order);
      }
      StoreWordsIf(kStride * pair < left, to + kStride * pair, words);
    }
  }
}

template <typename T, int kTaps>
__device__ __forceinline__ void MultiplyStage(const DataTask& task,
                                              uint32_t stage, int own_boxes,
                                              DataSums& sums) {
  const uint64_t weights =
      TransposedRows(stage + own_boxes, kRowBytes, 8 * kRowBytes, 0);
  const uint64_t columns =
      SwizzledRows(stage + 2 * kTaps * kWBoxBytes, kYRowBytes, 8 * kYRowBytes);
  BeginProducts();
#pragma unroll
  for (int step = 0; step < kStageFilters / kStepDepth; ++step) {
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const int row = task.taps.Shift(kTaps - 1) - task.taps.Shift(tap);
      WarpgroupMma<T, true, false>(
          sums[tap % kStride],
          Advanced(weights,
                   (tap * kWBoxBytes + step * kStepDepth * kRowBytes) / 16),
          Advanced(columns,
                   row * (kYRowBytes / 16) + step * kStepDepth * 2 / 16));
    }
  }
  CommitProducts();
  WaitForProducts<1>();
}

template <typename T, int kTaps>
__global__ void __launch_bounds__(kThreads, 1)
    DataKernel(const __grid_constant__ DataTask task) {
  const int own_boxes =
      (UniformWarp() / kWarpsInGroup - 1) * kTaps * kWBoxBytes;
  task.loop.Run<DataSums>(
      [&](const TilePlace& tile, int stage, const BoxRing& ring) {
        LoadStage<kTaps>(task, tile, stage, ring);
      },
      [&](uint32_t stage, const auto& release, DataSums& sums) {
        MultiplyStage<T, kTaps>(task, stage, own_boxes, sums);
        release();
      },
      [&](const TilePlace& tile, const DataSums& sums) {
        StoreTile<T>(task, tile, sums);
      });
}

}  // namespace portafilter::strided_signal

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_DATA_KERNEL_H_
