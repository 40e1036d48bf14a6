// The thin tensor from the wide one. Cut into macropixels of stride x stride
// positions, the thin tensor is a convolution of the wide one with stride 1,
// whose outputs are the values of a macropixel. A warp computes 16 of them for
// 8 rows of 16 macropixels, and uses each fragment that it loads for several
// rows.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_THINNING_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_THINNING_KERNEL_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "core/cuda/divisor.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/common/phases.h"
#include "operators/conv/solvers/kernels/few_channels/sources.h"

namespace portafilter::few_channels::thinning {

inline constexpr int kMostThreads = 256;
inline constexpr int kRows = 8;
inline constexpr int kColumns = 16;
inline constexpr int kOutputs = 16;
inline constexpr int kStagePitch = kRows * kColumns + 4;

// A macropixel's values, numbered in the order of memory.
struct Macropixel {
  struct Value {
    int channel, row, column;
  };

  explicit Macropixel(const Layer& layer)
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
  Divisor
      run;  // Values that are next to each other, and to the next macropixel's.
  Divisor rows;
};

// Lays W out as [block of outputs][step][tap across][tap down][lane][4 words].
template <typename T>
struct PackMacropixelFilters {
  __device__ void operator()(int64_t wide_index) const {
    const int index = static_cast<int>(wide_index);
    const int lane = index / 4 % kWarpSize;
    const int tap = index / (4 * kWarpSize);
    const int step = tap / (down.span * across.span);
    const int output = step / steps * kOutputs + index / 2 % 2 * 8 + lane / 4;
    const auto [line, place] = macropixel.run.Divide(output);
    const Macropixel::Value value = macropixel.At(line, place);
    const int y = down.FilterTap(value.row, down.first + tap % down.span);
    const int x = across.FilterTap(
        value.column, across.first + tap / down.span % across.span);
    const int word = step % steps * kWordsPerStep + index % 2 * 4 + lane % 4;
    packed[index] = MakeWord<T>([&](int element) {
      const int filter = word * kPerWord<T> + element;
      if (output >= macropixel.size || filter >= layer.filters || y < 0 ||
          x < 0) {
        return 0.0F;
      }
      return static_cast<float>(w[layer.FilterIndex(
          filter, value.channel, y * layer.width.kernel + x)]);
    });
  }

  Layer layer;
  Macropixel macropixel;
  StridePhases down, across;
  int steps;
  const T* w;
  uint32_t* packed;
};

template <typename T>
struct Task {
  Layer layer;
  Macropixel macropixel;
  StridePhases down, across;
  Sources sources;
  int steps;
  int buffers;  // 1 or 2.
  Divisor output_blocks, tiles_across, tiles_down;
  const T* wide;
  const uint4* packed;
  Epilogue epilogue;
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

// Stores a warp's macropixels, from (row, column) on, in the order of memory.
template <typename T>
__device__ __forceinline__ void StoreMacropixels(const Task<T>& task,
                                                 const float* stage,
                                                 int64_t sample, int row,
                                                 int column, int first) {
  const Layer& layer = task.layer;
  const Macropixel& macropixel = task.macropixel;
  const int run = macropixel.run.value();
  const int end = std::min(first + kOutputs, macropixel.size);
  const int position_step = macropixel.inner_channels.value();
  const int64_t row_step = int64_t{layer.width.thin} * position_step;
  for (int line = macropixel.run.Quotient(first); line * run < end; ++line) {
#pragma unroll 1
    for (int i = threadIdx.x; i < kColumns * run; i += kWarpSize) {
      const auto [across, place] = macropixel.run.Divide(i);
      const int output = line * run + place;
      const Macropixel::Value value = macropixel.At(line, place);
      const int y = row * layer.height.stride + value.row;
      const int x = (column + across) * layer.width.stride + value.column;
      if (output < first || output >= end || x >= layer.width.thin) continue;
      const int64_t at =
          sample * layer.channels * layer.thin_positions + y * row_step +
          (x * position_step +
           value.channel * (layer.planar ? layer.thin_positions : 1));
      const Epilogue& epilogue = task.epilogue;
      const float bias = epilogue.Bias<T>(value.channel);
      float values[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        values[r] =
            bias +
            stage[(output - first) * kStagePitch + r * kColumns + across];
      }
      epilogue.Finish<T>(values,
                         SpacedAt{at, layer.height.stride * row_step,
                                  layer.height.thin - y, layer.height.stride});
    }
  }
}

// x runs over lanes, and y and z over the warps across and down a tile.
template <typename T, int kTaps, bool kPlanes>
__global__ void __launch_bounds__(kMostThreads, 2)
    ThinKernel(const Task<T> task) {
  FollowEarlierKernel();
  const Layer& layer = task.layer;
  const Sources& sources = task.sources;
  const auto [tile, output_block] = task.output_blocks.Divide(blockIdx.x);
  const auto [line, across] = task.tiles_across.Divide(tile);
  const auto [sample, down] = task.tiles_down.Divide(line);
  const int row = down * blockDim.z * kRows;
  const int column = across * blockDim.y * kColumns;
  const int own_row = threadIdx.z * kRows;
  const int own_column = threadIdx.y * kColumns;
  const bool idle = row + own_row >= task.down.macropixels ||
                    column + own_column >= task.across.macropixels;

  auto* shared = reinterpret_cast<uint32_t*>(DynamicSharedMemory());
  const T* wide =
      task.wide + int64_t{sample} * layer.filters * layer.wide_positions;
  const int source_row = row + task.down.first;
  const int source_column = column + task.across.first;
  const int own = sources.LaneOffset<kPlanes>() +
                  sources.Offset<kPlanes>(own_row, own_column);
  const uint4* filters =
      task.packed + threadIdx.x +
      output_block * task.steps * task.across.span * task.down.span * kWarpSize;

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
      for (int x = 0; x < task.across.span; ++x) {
#pragma unroll 1
        for (int y = 0; y < task.down.span; y += kTaps) {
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
  StoreMacropixels(task, stage, sample, row + own_row, column + own_column,
                   output_block * kOutputs);
}

}  // namespace portafilter::few_channels::thinning

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_THINNING_KERNEL_H_
