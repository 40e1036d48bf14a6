// The wide tensor from the thin one. A block keeps its filters in shared memory
// and walks over tiles; each warp multiplies the gathered windows of 64
// positions by the filters, and stores from its registers.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_WIDENING_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_WIDENING_KERNEL_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/kernels/few_channels/windows.h"

namespace portafilter::few_channels::widening {

// A warp's positions, in strips of 16. Rows g and g + 8 of a strip's fragment
// are the neighbours 2g and 2g + 1.
inline constexpr int kStrips = 4;
inline constexpr int kWarpPositions = 16 * kStrips;
inline constexpr int kStagePitch = 17;

constexpr int BlocksPerMultiprocessor(int filters) {
  return filters == 64 ? 3 : 4;
}

// A warp's staging area: a row of sums for each filter, and one of positions.
constexpr int StageWords(int filters) { return (filters + 1) * kStagePitch; }

// Filters are dealt to a fragment's columns so that lane t's sums, counted by
// `index`, make whole vectors.
template <typename T>
__device__ __forceinline__ int FilterOf(int t, int index) {
  constexpr int kRun = kPerVector<T>;
  return index / kRun * 4 * kRun + t * kRun + index % kRun;
}

// Lays W out as [block of filters][step][pair of fragments][lane][4 words].
template <typename T>
struct PackFilters {
  __device__ void operator()(int64_t index) const {
    packed[index] = Word(static_cast<int>(index));
  }

  __device__ __forceinline__ uint32_t Word(int index) const {
    const int lane = index / 4 % kWarpSize;
    const int pair = index / (4 * kWarpSize);
    const int pairs = block_filters / 16;
    const int fragment = pair % pairs * 2 + index / 2 % 2;
    const int filter = pair / pairs / steps * block_filters +
                       FilterOf<T>(lane / 8, 2 * fragment + lane / 4 % 2);
    const int term =
        pair / pairs % steps * kWordsPerStep + index % 2 * 4 + lane % 4;
    return MakeWord<T>([&](int element) {
      const int at = windows.FilterIndex<T>(layer, term, element);
      return at < 0 || filter >= layer.filters
                 ? 0.0F
                 : static_cast<float>(w[filter * layer.filter_stride + at]);
    });
  }

  Layer layer;
  Windows windows;
  int steps, block_filters;
  const T* w;
  uint32_t* packed;
};

template <typename T>
struct Task {
  Layer layer;
  Windows windows;
  int steps;
  bool staged;
  const T* thin;
  const uint4* packed;  // Null if each block is to pack the filter itself.
  PackFilters<T> packer;
  Epilogue epilogue;
};

// For whole vectors or pairs, with no more to do than a ReLU.
template <typename T, int kFragments>
__device__ __forceinline__ void StoreStrip(const Task<T>& task,
                                           const float (&sums)[kFragments][4],
                                           T* sample, int position, bool both) {
  constexpr int kRun = kPerVector<T>;
  const Layer& layer = task.layer;
  const int first =
      blockIdx.y * 8 * kFragments + FilterOf<T>(threadIdx.x % 4, 0);
  if (layer.planar) {
    T* to = sample + (first * layer.wide_positions + position);
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i) {
      if (first + FilterOf<T>(0, i) >= layer.filters) continue;
      const float pair[] = {sums[i / 2][i % 2], sums[i / 2][2 + i % 2]};
      StoreRounded(pair, to + FilterOf<T>(0, i) * layer.wide_positions);
    }
    return;
  }
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    T* to = sample + ((position + h) * layer.filters + first);
#pragma unroll
    for (int i = 0; i < 2 * kFragments; i += kRun) {
      float run[kRun];
#pragma unroll
      for (int j = 0; j < kRun; ++j) {
        run[j] = sums[(i + j) / 2][2 * h + j % 2];
      }
      if ((h == 0 || both) && first + FilterOf<T>(0, i) < layer.filters) {
        StoreRounded(run, to + FilterOf<T>(0, i));
      }
    }
  }
}

// For everything else: value by value, in the order of memory. `finish` gets a
// sum and its index in the output.
template <typename T, int kFilters, int kUnroll, typename Finish>
__device__ __forceinline__ void StoreStaged(const Task<T>& task,
                                            const float* stage, int64_t start,
                                            const Finish& finish) {
  const Layer& layer = task.layer;
  const int lane = threadIdx.x % kWarpSize;
  const int* positions =
      reinterpret_cast<const int*>(stage + kFilters * kStagePitch);
  const int first = blockIdx.y * kFilters;
  const int filters = std::min(int{kFilters}, layer.filters - first);
  // A lane keeps to one column of the stage if planar, or else to one row.
#pragma unroll 1
  for (int outer = lane; outer < (layer.planar ? kWarpSize : filters);
       outer += kWarpSize) {
    int row = layer.planar ? lane / 16 : outer;
    int column = layer.planar ? lane % 16 : 0;
    const int count = layer.planar ? (filters - row + 1) / 2 : 16;
#pragma unroll kUnroll
    for (int i = 0; i < count; ++i) {
      const int position = positions[column];
      const float sum = stage[row * kStagePitch + column];
      const int64_t at =
          start + ((first + row) * (layer.planar ? layer.wide_positions : 1) +
                   position * (layer.planar ? 1 : layer.filters));
      if (position >= 0) finish(sum, at);
      row += layer.planar ? 2 : 0;
      column += layer.planar ? 0 : 1;
    }
  }
}

template <typename T, int kFragments>
__device__ __forceinline__ void Store(const Task<T>& task,
                                      float (&sums)[kStrips][kFragments][4],
                                      const Windows::Origin& origin, int first,
                                      float* stage) {
  constexpr int kFilters = 8 * kFragments;
  const Layer& layer = task.layer;
  const int lane = threadIdx.x % kWarpSize;
  const int64_t start = origin.sample * layer.filters * layer.wide_positions;
  const Epilogue& epilogue = task.epilogue;
  T* const out = epilogue.out<T>();
  if (epilogue.only_clamps()) epilogue.Clamp(sums);
  if (!task.staged) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const Windows::Run run = task.windows.WideRun(
          layer, origin, first + 16 * strip + lane / 4 * 2);
      if (run.length <= 0) continue;
      StoreStrip(task, sums[strip], out + start, run.position, run.length > 1);
    }
    return;
  }
#pragma unroll 1
  for (int strip = 0; strip < kStrips; ++strip) {
    __syncwarp();
    // Registers cannot be indexed, and the rest of the body is long.
#pragma unroll
    for (int s = 0; s < kStrips; ++s) {
      if (s != strip) continue;
#pragma unroll
      for (int i = 0; i < 4 * kFragments; ++i) {
        stage[FilterOf<T>(lane % 4, i / 4 * 2 + i % 2) * kStagePitch +
              lane / 4 * 2 + i / 2 % 2] = sums[s][i / 4][i % 4];
      }
    }
    if (lane < 16) {
      const Windows::Run run =
          task.windows.WideRun(layer, origin, first + 16 * strip + lane);
      reinterpret_cast<int*>(stage)[kFilters * kStagePitch + lane] =
          run.length > 0 ? run.position : -1;
    }
    __syncwarp();
    if (epilogue.only_clamps()) {
      StoreStaged<T, kFilters, 4>(
          task, stage, start, [&](float sum, int64_t at) { out[at] = T(sum); });
    } else {
      StoreStaged<T, kFilters, 1>(task, stage, start,
                                  [&](float sum, int64_t at) {
                                    float one[] = {sum};
                                    epilogue.Finish<T>(one, VectorAt{at});
                                  });
    }
  }
}

template <typename T, int kFragments>
__device__ __forceinline__ void Multiply(
    const Task<T>& task, const uint4* filters, const int2* term_offsets,
    const uint32_t* words, int first, float (&sums)[kStrips][kFragments][4]) {
  const int lane = threadIdx.x % kWarpSize;
  const std::byte* windows[kStrips];
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) {
    windows[strip] = reinterpret_cast<const std::byte*>(words) +
                     task.windows.PositionOffset(
                         task.layer, first + 16 * strip + lane / 4 * 2);
  }
  const int next = 4 * task.layer.width.stride;
  term_offsets += lane % 4;
  filters += lane;
  int2 terms = *term_offsets;
#pragma unroll 1
  for (int step = 0; step < task.steps; ++step) {
    uint32_t a[kStrips][4];
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      a[strip][0] = WordAt(windows[strip], terms.x);
      a[strip][1] = WordAt(windows[strip] + next, terms.x);
      a[strip][2] = WordAt(windows[strip], terms.y);
      a[strip][3] = WordAt(windows[strip] + next, terms.y);
    }
    terms = term_offsets[4 * (step + 1)];
#pragma unroll
    for (int pair = 0; pair < kFragments / 2; ++pair) {
      const uint4 both = filters[(step * (kFragments / 2) + pair) * kWarpSize];
      const uint32_t b[2][2] = {{both.x, both.y}, {both.z, both.w}};
#pragma unroll
      for (int i = 0; i < 2 * kStrips; ++i) {
        Mma<T, 2>(sums[i / 2][2 * pair + i % 2], a[i / 2], b[i % 2]);
      }
    }
  }
}

template <typename T, int kFilters>
__global__ void __launch_bounds__(kThreads, BlocksPerMultiprocessor(kFilters))
    WidenKernel(const Task<T> task) {
  FollowEarlierKernel();
  constexpr int kFragments = kFilters / 8;
  const Layer& layer = task.layer;
  const Windows& windows = task.windows;
  const Epilogue& epilogue = task.epilogue;
  const int warp = threadIdx.x / kWarpSize;
  const int vectors = task.steps * kFilters * 2;
  auto* filters = reinterpret_cast<uint4*>(DynamicSharedMemory());
  auto* term_offsets = reinterpret_cast<int2*>(filters + vectors);
  auto* bias = reinterpret_cast<float*>(term_offsets + 4 * (task.steps + 1));
  float* stages = bias + kFilters;
  auto* words = reinterpret_cast<uint32_t*>(
      stages + (task.staged ? kWarps * StageWords(kFilters) : 0));

  if (task.packed != nullptr) {
    for (int i = threadIdx.x; i < vectors; i += kThreads) {
      CopyAsync<16>(filters + i, task.packed + blockIdx.y * vectors + i);
    }
  } else {
#pragma unroll 1
    for (int i = threadIdx.x; i < 4 * vectors; i += kThreads) {
      reinterpret_cast<uint32_t*>(filters)[i] =
          task.packer.Word(blockIdx.y * 4 * vectors + i);
    }
  }
  for (int i = threadIdx.x; i < 4 * (task.steps + 1); i += kThreads) {
    const int term = i / 4 * kWordsPerStep + i % 4;
    term_offsets[i] = {windows.TermOffset(layer, term),
                       windows.TermOffset(layer, term + 4)};
  }
  if (threadIdx.x < kFilters) {
    const int filter = blockIdx.y * kFilters + threadIdx.x;
    bias[threadIdx.x] = filter < layer.filters ? epilogue.Bias<T>(filter) : 0;
  }

  for (int tile = blockIdx.x; tile < windows.tiles(); tile += gridDim.x) {
    windows.Load<12>(layer, task.thin, windows.OriginOf(tile), words);
    windows.PrefetchTile(layer, task.thin, tile + gridDim.x);
    FinishBlockCopies();
    RoundTile<T>(words, windows.bytes());
    for (int first = warp * kWarpPositions; first < windows.positions();
         first += kWarps * kWarpPositions) {
      float sums[kStrips][kFragments][4] = {};
      Multiply(task, filters, term_offsets, words, first, sums);
      if (epilogue.has_bias()) {
#pragma unroll
        for (int i = 0; i < 4 * kFragments; ++i) {
          const float value =
              bias[FilterOf<T>(threadIdx.x % 4, i / 4 * 2 + i % 2)];
#pragma unroll
          for (auto& strip : sums) strip[i / 4][i % 4] += value;
        }
      }
      Store(task, sums, windows.OriginOf(tile), first,
            stages + warp * StageWords(kFilters));
    }
    __syncthreads();
  }
}

}  // namespace portafilter::few_channels::widening

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_WIDENING_KERNEL_H_
