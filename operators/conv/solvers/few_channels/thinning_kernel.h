// The thin tensor from the wide one. Cut into cells of stride x stride
// positions, the thin tensor is a convolution of the wide one with stride 1,
// whose outputs are the values of a cell. A warp computes 16 of them for 8 rows
// of 16 cells, and uses each fragment that it loads for several rows.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_FEW_CHANNELS_THINNING_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_FEW_CHANNELS_THINNING_KERNEL_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "core/cuda/divisor.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/few_channels/sources.h"

namespace portafilter::few_channels::thinning {

inline constexpr int kMostThreads = 256;
inline constexpr int kRows = 8;
inline constexpr int kColumns = 16;
inline constexpr int kOutputs = 16;
inline constexpr int kStagePitch = kRows * kColumns + 4;

// Cell q depends on the wide positions from q + first on.
struct CellAxis {
  explicit CellAxis(const Layer::Axis& axis)
      : cells(CeilDiv(axis.thin, axis.stride)),
        first(-FloorDiv(axis.reach() - 1 - axis.pad, axis.stride)),
        taps(std::max(
            FloorDiv(axis.stride - 1 + axis.pad, axis.stride) - first + 1, 1)) {
  }

  // The filter's tap that links a cell's `tap` to its position `phase`, or -1.
  __device__ int FilterTap(const Layer::Axis& axis, int tap, int phase) const {
    const int distance = phase + axis.pad - (first + tap) * axis.stride;
    return distance >= 0 && distance < axis.reach() &&
                   distance % axis.dilation == 0
               ? distance / axis.dilation
               : -1;
  }

  int cells, first, taps;
};

// A cell's values, numbered in the order of memory.
struct Cell {
  struct Value {
    int channel, row, column;
  };

  explicit Cell(const Layer& layer)
      : size(layer.channels * layer.height.stride * layer.width.stride),
        inner_channels(layer.planar ? 1 : layer.channels),
        run(inner_channels.value() * layer.width.stride),
        rows(layer.height.stride) {}

  __device__ __forceinline__ Value At(int line, int index) const {
    const auto [outer, row] = rows.Divide(line);
    const auto [column, inner] = inner_channels.Divide(index);
    return {outer + inner, row, column};
  }

  int size;
  Divisor inner_channels;
  Divisor run;  // Values that are next to each other, and to the next cell's.
  Divisor rows;
};

// Lays W out as [block of outputs][step][tap across][tap down][lane][4 words].
template <typename T>
struct PackCellFilters {
  __device__ void operator()(int64_t wide_index) const {
    const int index = static_cast<int>(wide_index);
    const int lane = index / 4 % kWarpSize;
    const int tap = index / (4 * kWarpSize);
    const int step = tap / (down.taps * across.taps);
    const int output = step / steps * kOutputs + index / 2 % 2 * 8 + lane / 4;
    const auto [line, place] = cell.run.Divide(output);
    const Cell::Value value = cell.At(line, place);
    const int y = down.FilterTap(layer.height, tap % down.taps, value.row);
    const int x = across.FilterTap(layer.width, tap / down.taps % across.taps,
                                   value.column);
    const int word = step % steps * kWordsPerStep + index % 2 * 4 + lane % 4;
    packed[index] = MakeWord<T>([&](int element) {
      const int filter = word * kPerWord<T> + element;
      if (output >= cell.size || filter >= layer.filters || y < 0 || x < 0) {
        return 0.0F;
      }
      return static_cast<float>(w[layer.FilterIndex(
          filter, value.channel, y * layer.width.kernel + x)]);
    });
  }

  Layer layer;
  Cell cell;
  CellAxis down, across;
  int steps;
  const T* w;
  uint32_t* packed;
};

template <typename T>
struct Task {
  Layer layer;
  Cell cell;
  CellAxis down, across;
  Sources sources;
  int steps;
  int buffers;  // 1 or 2.
  Divisor output_blocks, tiles_across, tiles_down;
  Activation activation;
  const T* wide;
  const uint4* packed;
  const T* bias;
  const T* residual;
  T* out;
};

// Adds kTaps rows of taps, for one step and one tap across.
template <typename T, int kTaps, bool kPlanes>
__device__ __forceinline__ void AddTaps(const Sources& sources,
                                        const uint32_t* words,
                                        const uint4* filters,
                                        float (&sums)[kRows][2][4]) {
  uint32_t b[kTaps][2][2];
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) {
    const uint4 both = __ldg(filters + tap * kWarpSize);
    b[tap][0][0] = both.x;
    b[tap][0][1] = both.y;
    b[tap][1][0] = both.z;
    b[tap][1][1] = both.w;
  }
#pragma unroll
  for (int source = 0; source < kRows + kTaps - 1; ++source) {
    uint32_t a[4];
    sources.LoadFragment<kPlanes>(words + sources.Offset<kPlanes>(source, 0),
                                  a);
    RoundOperands<T>(a);
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      if (source < tap || source - tap >= kRows) continue;
      Mma<T, 2>(sums[source - tap][0], a, b[tap][0]);
      Mma<T, 2>(sums[source - tap][1], a, b[tap][1]);
    }
  }
}

// Stores a warp's cells, from (row, column) on, in the order of memory.
template <typename T>
__device__ __forceinline__ void StoreCells(const Task<T>& task,
                                           const float* stage, int64_t sample,
                                           int row, int column, int first) {
  const Layer& layer = task.layer;
  const Cell& cell = task.cell;
  const int run = cell.run.value();
  const int end = std::min(first + kOutputs, cell.size);
  const int position_step = cell.inner_channels.value();
  const int64_t row_step = int64_t{layer.width.thin} * position_step;
  for (int line = cell.run.Quotient(first); line * run < end; ++line) {
#pragma unroll 1
    for (int i = threadIdx.x; i < kColumns * run; i += kWarpSize) {
      const auto [across, place] = cell.run.Divide(i);
      const int output = line * run + place;
      const Cell::Value value = cell.At(line, place);
      const int y = row * layer.height.stride + value.row;
      const int x = (column + across) * layer.width.stride + value.column;
      if (output < first || output >= end || x >= layer.width.thin) continue;
      const int64_t at =
          sample * layer.channels * layer.thin_positions + y * row_step +
          (x * position_step +
           value.channel * (layer.planar ? layer.thin_positions : 1));
      const float bias = task.bias != nullptr
                             ? static_cast<float>(task.bias[value.channel])
                             : 0.0F;
      float values[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        values[r] =
            bias +
            stage[(output - first) * kStagePitch + r * kColumns + across];
      }
      const auto for_each_row = [&](const auto& body) {
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          if (y + r * layer.height.stride >= layer.height.thin) continue;
          body(values[r], at + r * layer.height.stride * row_step);
        }
      };
      if (task.residual != nullptr) {
        for_each_row([&](float& sum, int64_t to) { sum += task.residual[to]; });
      }
      ActivateAll(task.activation, values);
      for_each_row([&](float sum, int64_t to) { task.out[to] = T(sum); });
    }
  }
}

// x runs over lanes, and y and z over the warps across and down a tile.
template <typename T, int kTaps, bool kPlanes>
__global__ void __launch_bounds__(kMostThreads, 2)
    ThinKernel(const Task<T> task) {
  const Layer& layer = task.layer;
  const Sources& sources = task.sources;
  const auto [tile, output_block] = task.output_blocks.Divide(blockIdx.x);
  const auto [line, across] = task.tiles_across.Divide(tile);
  const auto [sample, down] = task.tiles_down.Divide(line);
  const int row = down * blockDim.z * kRows;
  const int column = across * blockDim.y * kColumns;
  const int own_row = threadIdx.z * kRows;
  const int own_column = threadIdx.y * kColumns;
  const bool idle = row + own_row >= task.down.cells ||
                    column + own_column >= task.across.cells;

  auto* shared = reinterpret_cast<uint32_t*>(DynamicSharedMemory());
  const T* wide =
      task.wide + int64_t{sample} * layer.filters * layer.wide_positions;
  const int source_row = row + task.down.first;
  const int source_column = column + task.across.first;
  const int own = sources.LaneOffset<kPlanes>() +
                  sources.Offset<kPlanes>(own_row, own_column);
  const uint4* filters =
      task.packed + threadIdx.x +
      output_block * task.steps * task.across.taps * task.down.taps * kWarpSize;

  float sums[kRows][2][4] = {};
  // With two buffers, the copies run one chunk ahead of the products.
  const int ahead = task.buffers - 1;
#pragma unroll 1
  for (int chunk = -ahead; chunk * sources.steps() < task.steps; ++chunk) {
    if (ahead == 1) WaitForCopies<0>();
    __syncthreads();
    if ((chunk + ahead) * sources.steps() < task.steps) {
      sources.Load<kPlanes>(
          layer, wide, source_row, source_column, chunk + ahead,
          shared + ((chunk + ahead) & ahead) * sources.words());
      CommitCopies();
    }
    if (ahead == 0) FinishBlockCopies();
    if (chunk < 0 || idle) continue;
    const uint32_t* words = shared + (chunk & ahead) * sources.words() + own;
    const int steps =
        std::min(sources.steps(), task.steps - chunk * sources.steps());
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
#pragma unroll 1
      for (int x = 0; x < task.across.taps; ++x) {
#pragma unroll 1
        for (int y = 0; y < task.down.taps; y += kTaps) {
          AddTaps<T, kTaps, kPlanes>(sources,
                                     words + sources.StepOffset<kPlanes>(step) +
                                         sources.Offset<kPlanes>(y, x),
                                     filters, sums);
          filters += kTaps * kWarpSize;
        }
      }
    }
  }

  __syncthreads();
  if (idle) return;
  float* stage =
      reinterpret_cast<float*>(shared) +
      (threadIdx.z * blockDim.y + threadIdx.y) * kOutputs * kStagePitch;
#pragma unroll
  for (int i = 0; i < kRows * 8; ++i) {
    stage[(i / 4 % 2 * 8 + threadIdx.x % 4 * 2 + i % 2) * kStagePitch +
          i / 8 * kColumns + i / 2 % 2 * 8 + threadIdx.x / 4] =
        sums[i / 8][i / 4 % 2][i % 4];
  }
  __syncwarp();
  StoreCells(task, stage, sample, row + own_row, column + own_column,
             output_block * kOutputs);
}

}  // namespace portafilter::few_channels::thinning

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_FEW_CHANNELS_THINNING_KERNEL_H_
