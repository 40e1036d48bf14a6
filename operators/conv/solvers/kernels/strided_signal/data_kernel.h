// dX. The taps alternate between the two phases, each of which has its own
// sums. So no product is of zeros, and a thread ends with four neighbouring
// values.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_DATA_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_DATA_KERNEL_H_

#include "operators/conv/solvers/kernels/strided_signal/taps.h"

namespace portafilter::strided_signal {

inline constexpr int kYRowBytes = 2 * kStageFilters;

struct DataTask {
  TensorMap w_map, y_map;
  SoleRing ring;
  Taps taps;
  Divisor channel_tiles, row_tiles;
  int tiles, tile_stages, y_rows;
  int channels, length;
  void* dx;
};

struct Tile {
  __device__ __forceinline__ Tile(const DataTask& task, int index) {
    const auto [stretch, channel_tile] = task.channel_tiles.Divide(index);
    const auto [own_sample, in_row] = task.row_tiles.Divide(stretch);
    first_channel = channel_tile * kTileSide;
    first_pair = in_row * kTilePairs;
    sample = own_sample;
  }

  int first_channel, first_pair, sample;
};

template <int kTaps>
__device__ __forceinline__ void LoadTiles(const DataTask& task, BoxRing ring) {
  for (int index = blockIdx.x; index < task.tiles; index += gridDim.x) {
    const Tile tile(task, index);
#pragma unroll 1
    for (int stage = 0; stage < task.tile_stages; ++stage) {
      ring.Fill([&] {
#pragma unroll
        for (int i = 0; i < 2 * kTaps; ++i) {
          CopyBox(ring.stage() + i * kWBoxBytes, task.w_map,
                  {tile.first_channel + i / kTaps * kRowValues, i % kTaps,
                   stage * kStageFilters},
                  kWBoxBytes, ring.barrier(kLoaded));
        }
        CopyBox(ring.stage() + 2 * kTaps * kWBoxBytes, task.y_map,
                {stage * kStageFilters,
                 tile.first_pair - task.taps.Shift(kTaps - 1), tile.sample},
                task.y_rows * kYRowBytes, ring.barrier(kLoaded));
      });
    }
  }
}

template <typename T>
__device__ __forceinline__ void StoreTile(
    const DataTask& task, const Tile& tile,
    const float (&sums)[kStride][kTilePairs / 2]) {
  const uint32_t order = task.taps.Phase(0) == 0 ? 0x3210 : 0x1032;
  const int first = kStride * (tile.first_pair + threadIdx.x % 4 * 2);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int channel = tile.first_channel + half * 8 +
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
__device__ __forceinline__ void MultiplyTiles(const DataTask& task,
                                              BoxRing ring) {
  const int own_boxes =
      (UniformWarp() / kWarpsInGroup - 1) * kTaps * kWBoxBytes;
  for (int index = blockIdx.x; index < task.tiles; index += gridDim.x) {
    float sums[kStride][kTilePairs / 2] = {};
    uint32_t spent = 0;
    int stage = 0;
    SettleSums(sums);
#pragma unroll 1
    do {
      const uint64_t weights =
          TransposedRows(ring.stage() + own_boxes, kRowBytes, 8 * kRowBytes, 0);
      const uint64_t columns = SwizzledRows(
          ring.stage() + 2 * kTaps * kWBoxBytes, kYRowBytes, 8 * kYRowBytes);
      ring.WaitUntil(kLoaded);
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
      ArriveIf(LeadsWarp() && spent != 0, spent);
      spent = ring.barrier(kSpent);
      ring.Advance();
    } while (++stage < task.tile_stages);
    SettleSums(sums);
    ArriveIf(LeadsWarp(), spent);
    StoreTile<T>(task, Tile(task, index), sums);
  }
}

template <typename T, int kTaps>
__global__ void __launch_bounds__(kThreads, 1)
    DataKernel(const __grid_constant__ DataTask task) {
  RunWarpgroups(
      task.ring, [&](BoxRing ring) { LoadTiles<kTaps>(task, ring); },
      [&](BoxRing ring) { MultiplyTiles<T, kTaps>(task, ring); });
}

}  // namespace portafilter::strided_signal

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_DATA_KERNEL_H_
