// A block is three warpgroups that multiply, one warp that loads, and three
// that sum db.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_DW_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_DW_KERNEL_H_

#include "operators/conv/solvers/common/box_sums.h"
#include "operators/conv/solvers/kernels/halo_dw/tiling.h"

namespace portafilter::halo_dw {

inline constexpr int kThreads = (kMultipliers + 1) * kWarpgroupSize;

struct Task {
  struct Dimension {
    Axis axis;
    int taps, y_box, y_own;
    Divisor tile, tiles;
    Divisor shifts, slices;  // Of a slice, and of dW.
  };

  // Where a step starts in the two boxes, in units of 16 bytes.
  struct Step {
    int x, y;
  };

  TensorMap x_map, y_map;
  Dimension dimensions[3];
  Divisor slices, channel_blocks;
  Divisor box_products;
  int channels, filters, block_channels, x_boxes;
  int tiles, parts, products, slice_shifts;
  SoleRing ring;
  int x_bytes, x_pitch, y_bytes, y_start;
  int step_count;
  Step steps[kMostSteps];
  // These describe the first step's operands, in a stage at address 0.
  uint64_t x_operands[kMostProducts];
  uint64_t y_operand;
  // All of dW for each part.
  float* partials;
  int64_t part_stride;
  float* bias_partials;  // For each part and summing warp. Null for no db.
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
    first_channel = channel_block * task.x_boxes * task.block_channels;
    first_filter = filter_block * block_filters;
  }

  // Of the slices that have the same filters, the first.
  __device__ __forceinline__ bool SumsBias(const Task& task) const {
    return task.bias_partials != nullptr &&
           (first_channel | first_shift[0] | first_shift[1] | first_shift[2]) ==
               0;
  }

  int part, first_channel, first_filter;
  int first_shift[3];
};

template <int kPhases>
__device__ __forceinline__ void LoadTile(const Task& task, const Slice& slice,
                                         int tile, const BoxRing& ring) {
  int x[5] = {slice.first_channel};
  int y[5] = {slice.first_filter};
#pragma unroll
  for (int a = 2; a >= 0; --a) {
    const Task::Dimension& along = task.dimensions[a];
    const auto [outer, own] = along.tiles.Divide(tile);
    tile = outer;
    x[3 - a] = along.axis.x_first +
               own * along.tile.value() * along.axis.stride +
               slice.first_shift[a] * along.axis.shift_pitch;
    y[3 - a] = along.axis.y_first + own * along.tile.value();
  }
  x[4] = y[4] = tile;
  CopyBox(ring.stage() + task.y_start, task.y_map, y, task.y_bytes,
          ring.barrier(kLoaded));
#pragma unroll 1
  for (int i = 0; i < task.x_boxes; ++i, x[0] += task.block_channels) {
#pragma unroll
    for (int phase = 0; phase < kPhases; ++phase) {
      CopyBox(ring.stage() + (i * kPhases + phase) * task.x_pitch, task.x_map,
              {x[0], x[1] + phase, x[2], x[3], x[4]}, task.x_bytes,
              ring.barrier(kLoaded));
    }
  }
}

template <typename T, int kFilters>
__device__ __forceinline__ void SumBias(const Task& task, const Slice& slice,
                                        int warp, BoxRing ring) {
  constexpr int kRowBytes = 2 * kFilters;
  const auto& [d, h, w] = task.dimensions;
  const int rows = BoxSums<T>::RowsAtOnce(kRowBytes);
  BoxSums<T> sums;
  for (int tile = slice.part; tile < task.tiles; tile += task.parts) {
    ring.WaitUntil(kLoaded);
#pragma unroll 2
    for (int i = warp * rows + BoxSums<T>::OwnRow(kRowBytes);
         i < task.step_count * 2 * kLine; i += kSummingWarps * rows) {
      const auto [line, x] = w.tile.Divide(i);
      const auto [z, y] = h.tile.Divide(line);
      const int pixel = (z * h.y_box + y) * w.y_box + x + w.y_own;
      sums.Add(ring.stage() + task.y_start + pixel * kRowBytes, kRowBytes);
    }
    ring.Leave(kSpent);
  }
  sums.Store(kRowBytes,
             task.bias_partials + slice.first_filter +
                 (slice.part * kSummingWarps + warp) * int64_t{task.filters},
             task.filters - slice.first_filter);
}

// Which of a row's taps has its sums at that place among a product's.
template <int kPhases>
constexpr int TapAt(int place) {
  return kPhases == 1 ? kRowTaps - 1 - place : (place + 1) % kRowTaps;
}

template <int kFilters, int kPhases>
__device__ __forceinline__ void StoreSums(
    const Task& task, const Slice& slice, int product,
    const float (&sums)[kRowTaps * kFilters / 2]) {
  const int lane = threadIdx.x % kWarpSize;
  const auto [box, in_box] = task.box_products.Divide(product);
  const int row = in_box * kProductRows +
                  threadIdx.x / kWarpSize % kWarpsInGroup * 16 + lane / 4;
  const int channel = slice.first_channel + box * task.block_channels +
                      row % task.block_channels;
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
    const int tap = kRowTaps * taps[2] + TapAt<kPhases>(column / kFilters);
    const int own_filter = column % kFilters;
    const int own_channel = i / 2 % 2 * 8;
    if (tap < width && filter + own_filter < task.filters &&
        channel + own_channel < task.channels) {
      line[own_filter * filter_size + tap * task.channels + own_channel] =
          sums[i];
    }
  }
}

// Starts one step of a product, which takes a wgmma for each phase.
template <typename T, int kPhases, int kSums>
__device__ __forceinline__ void StartProduct(const Task& task, uint64_t rows,
                                             uint64_t columns,
                                             float (&sums)[kSums]) {
  if constexpr (kPhases == 1) {
    WarpgroupMma<T, /*kTransposed=*/true>(sums, rows, columns);
  } else {
    constexpr int kOfTap = kSums / kRowTaps;
    WarpgroupMma<T, true>(reinterpret_cast<float(&)[kOfTap]>(sums), rows,
                          columns);
    WarpgroupMma<T, true>(reinterpret_cast<float(&)[2 * kOfTap]>(sums[kOfTap]),
                          Advanced(rows, task.x_pitch / 16), columns);
  }
}

// The warpgroup has that many of the slice's products.
template <typename T, int kFilters, int kPhases, int kProducts>
__device__ __forceinline__ void Multiply(const Task& task, int warpgroup,
                                         BoxRing ring) {
  float sums[kProducts][kRowTaps * kFilters / 2] = {};
  int tile = task.slices.Quotient(blockIdx.x);
  SettleSums(sums);
#pragma unroll 1
  do {
    uint64_t rows[kProducts];
#pragma unroll
    for (int m = 0; m < kProducts; ++m) {
      rows[m] = Advanced(task.x_operands[warpgroup + m * kMultipliers],
                         ring.stage() / 16);
    }
    const uint64_t columns = Advanced(task.y_operand, ring.stage() / 16);
    ring.WaitUntil(kLoaded);
    int index = 0;
#pragma unroll 1
    do {
      const Task::Step step = task.steps[index];
      BeginProducts();
#pragma unroll
      for (int m = 0; m < kProducts; ++m) {
        StartProduct<T, kPhases>(task, Advanced(rows[m], step.x),
                                 Advanced(columns, step.y), sums[m]);
      }
      CommitProducts();
    } while (++index < task.step_count);
    SettleSums(sums);
    ArriveIf(LeadsWarp(), ring.barrier(kSpent));
    ring.Advance();
    tile += task.parts;
  } while (tile < task.tiles);

  const Slice slice(task, kFilters);
#pragma unroll
  for (int m = 0; m < kProducts; ++m) {
    StoreSums<kFilters, kPhases>(task, slice, warpgroup + m * kMultipliers,
                                 sums[m]);
  }
}

template <typename T, int kFilters, int kPhases>
__global__ void __launch_bounds__(kThreads, 1)
    HaloDwKernel(const __grid_constant__ Task task) {
  const Slice slice(task, kFilters);
  BoxRing ring = task.ring.Start(
      1, kWarpsInGroup * std::min(task.products, kMultipliers + 0) +
             (slice.SumsBias(task) ? kSummingWarps : 0));
  if (threadIdx.x == 0) {
    PrefetchTensorMap(task.x_map);
    PrefetchTensorMap(task.y_map);
  }
  const int warp = UniformWarp();
  const int warpgroup = warp / kWarpsInGroup;
  FollowEarlierKernel();
  if (warpgroup == kMultipliers) {
    if (warp % kWarpsInGroup == kSummingWarps) {
      for (int tile = slice.part; tile < task.tiles; tile += task.parts) {
        ring.Fill([&] { LoadTile<kPhases>(task, slice, tile, ring); });
      }
    } else if (slice.SumsBias(task)) {
      SumBias<T, kFilters>(task, slice, warp % kWarpsInGroup, ring);
    }
    return;
  }
  if constexpr (kRowTaps * kFilters <= kSumsOfThread) {
    if (warpgroup + kMultipliers < task.products) {
      return Multiply<T, kFilters, kPhases, 2>(task, warpgroup, ring);
    }
  }
  if (warpgroup < task.products)
    Multiply<T, kFilters, kPhases, 1>(task, warpgroup, ring);
}

}  // namespace portafilter::halo_dw

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_DW_KERNEL_H_
