// A block is three warpgroups that multiply, and one warp that loads.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_DW_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_DW_KERNEL_H_

#include "core/cuda/divisor.h"
#include "core/cuda/tensor_map.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/kernels/halo_dw/tiling.h"

namespace portafilter::halo_dw {

inline constexpr int kWarpsInGroup = kWarpgroupSize / kWarpSize;
inline constexpr int kThreads = kMultipliers * kWarpgroupSize + kWarpSize;

struct Task {
  struct Dimension {
    Axis axis;
    int taps, tile;
    Divisor tiles;
    Divisor shifts, slices;  // Of a slice, and of dW.
  };

  // Where a step starts in the two boxes, in units of 16 bytes.
  struct Step {
    int x, y;
  };

  TensorMap x_map, y_map;
  Dimension dimensions[3];
  Divisor slices, channel_blocks;
  int channels, filters, block_channels;
  int tiles, parts, products, slice_shifts;
  int stages, stage_bytes, x_bytes, y_bytes, y_start;
  int step_count;
  Step steps[kMostSteps];
  // These describe the first step's operands, in a stage at address 0.
  uint64_t x_operands[kMostProducts];
  uint64_t y_operand;
  // All of dW for each part.
  float* partials;
  int64_t part_stride;
};

// The block's share of dW and of the tiles.
struct Slice {
  __device__ __forceinline__ Slice(const Task& task, int block_filters) {
    auto [own_part, rest] = task.slices.Divide(blockIdx.x);
    part = own_part;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const auto [outer, own] = task.dimensions[a].slices.Divide(rest);
      first_shift[a] = own * task.dimensions[a].shifts.value();
      rest = outer;
    }
    const auto [filter_block, channel_block] = task.channel_blocks.Divide(rest);
    first_channel = channel_block * task.block_channels;
    first_filter = filter_block * block_filters;
  }

  int part, first_channel, first_filter;
  int first_shift[3];
};

// One thread's way round the stages. Their barriers follow the last.
class Ring {
 public:
  __device__ __forceinline__ explicit Ring(const Task& task)
      : task_(task),
        base_(RoundUp(SharedAddress(DynamicSharedMemory()), kStageAlignment)) {}

  __device__ __forceinline__ uint32_t stage() const {
    return base_ + index_ * task_.stage_bytes;
  }
  __device__ __forceinline__ uint32_t loaded() const {
    return base_ + task_.stages * task_.stage_bytes + 16 * index_;
  }
  __device__ __forceinline__ uint32_t spent() const { return loaded() + 8; }
  __device__ __forceinline__ int parity() const { return parity_; }

  __device__ __forceinline__ void Advance() {
    if (++index_ < task_.stages) return;
    index_ = 0;
    parity_ ^= 1;
  }

 private:
  const Task& task_;
  uint32_t base_;
  int index_ = 0;
  int parity_ = 0;
};

__device__ __forceinline__ void LoadTile(const Task& task, const Slice& slice,
                                         int tile, const Ring& ring) {
  int x[5] = {slice.first_channel};
  int y[5] = {slice.first_filter};
#pragma unroll
  for (int a = 2; a >= 0; --a) {
    const Task::Dimension& along = task.dimensions[a];
    const auto [outer, own] = along.tiles.Divide(tile);
    tile = outer;
    x[3 - a] = along.axis.x_first + own * along.tile +
               slice.first_shift[a] * along.axis.shift_pitch;
    y[3 - a] = along.axis.y_first + own * along.tile;
  }
  x[4] = y[4] = tile;
  CopyBox(ring.stage(), task.x_map, x, task.x_bytes, ring.loaded());
  CopyBox(ring.stage() + task.y_start, task.y_map, y, task.y_bytes,
          ring.loaded());
  Arrive(ring.loaded());
}

template <int kFilters>
__device__ __forceinline__ void StoreSums(
    const Task& task, const Slice& slice, int product,
    const float (&sums)[kRowTaps * kFilters / 2]) {
  const int lane = threadIdx.x % kWarpSize;
  const int row = product * kProductRows +
                  threadIdx.x / kWarpSize % kWarpsInGroup * 16 + lane / 4;
  const int channel = slice.first_channel + row % task.block_channels;
  int shift = row / task.block_channels;
  bool exists = shift < task.slice_shifts;
  int taps[3];
#pragma unroll
  for (int a = 2; a >= 0; --a) {
    const auto [outer, own] = task.dimensions[a].shifts.Divide(shift);
    shift = outer;
    taps[a] = slice.first_shift[a] + own;
    exists = exists && taps[a] < task.dimensions[a].axis.shifts;
  }
  if (!exists) return;
  const int width = task.dimensions[2].taps;
  const int height = task.dimensions[1].taps;
  const int filter_size =
      task.dimensions[0].taps * height * width * task.channels;
  const int filter = slice.first_filter + lane % 4 * 2;
  float* const line = task.partials + slice.part * task.part_stride +
                      int64_t{filter} * filter_size +
                      (taps[0] * height + taps[1]) * width * task.channels +
                      channel;
#pragma unroll
  for (int i = 0; i < kRowTaps * kFilters / 2; ++i) {
    const int column = i / 4 * 8 + i % 2;
    const int tap = kRowTaps * taps[2] + kRowTaps - 1 - column / kFilters;
    const int own_filter = column % kFilters;
    const int own_channel = i / 2 % 2 * 8;
    if (tap < width && filter + own_filter < task.filters &&
        channel + own_channel < task.channels) {
      line[own_filter * filter_size + tap * task.channels + own_channel] =
          sums[i];
    }
  }
}

// The warpgroup has that many of the slice's products.
template <typename T, int kFilters, int kProducts>
__device__ __forceinline__ void Multiply(const Task& task, int warpgroup) {
  float sums[kProducts][kRowTaps * kFilters / 2] = {};
  // Comes between products and any other use of the sums.
  const auto settle = [&] {
    WaitForProducts<0>();
#pragma unroll
    for (auto& product : sums) {
#pragma unroll
      for (float& sum : product) Pin(sum);
    }
  };
  Ring ring(task);
  int tile = task.slices.Quotient(blockIdx.x);
  settle();
#pragma unroll 1
  do {
    uint64_t rows[kProducts];
#pragma unroll
    for (int m = 0; m < kProducts; ++m) {
      rows[m] = Advanced(task.x_operands[warpgroup + m * kMultipliers],
                         ring.stage() / 16);
    }
    const uint64_t columns = Advanced(task.y_operand, ring.stage() / 16);
    WaitForPhase(ring.loaded(), ring.parity());
    int index = 0;
#pragma unroll 1
    do {
      const Task::Step step = task.steps[index];
      BeginProducts();
#pragma unroll
      for (int m = 0; m < kProducts; ++m) {
        WarpgroupMma<T, /*kTransposed=*/true>(
            sums[m], Advanced(rows[m], step.x), Advanced(columns, step.y));
      }
      CommitProducts();
    } while (++index < task.step_count);
    settle();
    ArriveIf(threadIdx.x % kWarpSize == 0, ring.spent());
    ring.Advance();
    tile += task.parts;
  } while (tile < task.tiles);

  const Slice slice(task, kFilters);
#pragma unroll
  for (int m = 0; m < kProducts; ++m) {
    StoreSums<kFilters>(task, slice, warpgroup + m * kMultipliers, sums[m]);
  }
}

template <typename T, int kFilters>
__global__ void __launch_bounds__(kThreads, 1)
    HaloDwKernel(const __grid_constant__ Task task) {
  if (threadIdx.x == 0) {
    for (Ring ring(task); ring.parity() == 0; ring.Advance()) {
      InitBarrier(ring.loaded(), 1);
      InitBarrier(ring.spent(),
                  kWarpsInGroup * std::min(task.products, kMultipliers + 0));
    }
    FenceForTensorCores();
    PrefetchTensorMap(task.x_map);
    PrefetchTensorMap(task.y_map);
  }
  __syncthreads();
  // The shuffle shows the compiler that all lanes take the same branches.
  const int warpgroup = __shfl_sync(kAllLanes, threadIdx.x / kWarpgroupSize, 0);
  WaitForEarlierKernel();
  if (warpgroup == kMultipliers) {
    const Slice slice(task, kFilters);
    Ring ring(task);
    for (int tile = slice.part; tile < task.tiles; tile += task.parts) {
      WaitForPhase(ring.spent(), ring.parity() ^ 1);
      if (threadIdx.x % kWarpSize == 0) LoadTile(task, slice, tile, ring);
      __syncwarp();
      ring.Advance();
    }
    return;
  }
  if constexpr (kRowTaps * kFilters <= kSumsOfThread) {
    if (warpgroup + kMultipliers < task.products) {
      return Multiply<T, kFilters, 2>(task, warpgroup);
    }
  }
  if (warpgroup < task.products) Multiply<T, kFilters, 1>(task, warpgroup);
}

}  // namespace portafilter::halo_dw

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_DW_KERNEL_H_
