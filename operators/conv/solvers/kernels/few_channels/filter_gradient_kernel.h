// dW. A block walks over tiles, multiplies their gathered windows by the wide
// tensor with the positions as depth, and keeps the sums in its registers.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_FILTER_GRADIENT_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_FILTER_GRADIENT_KERNEL_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "operators/conv/solvers/kernels/few_channels/windows.h"

namespace portafilter::few_channels::filter_gradient {

inline constexpr int kBlocksPerMultiprocessor = 3;
inline constexpr int kFilters = 64;  // Of a block.
inline constexpr int kFragments = kFilters / 8;
// A strip is 16 values of the window. A warp sums up to this many.
inline constexpr int kStrips = 3;
inline constexpr int kStagePitch = 20;
inline constexpr int kStageWords = kFilters * kStagePitch;
// From position to position of a channels-last tile, clear of bank conflicts.
inline constexpr int kRowPitch = kFilters + 8;
inline constexpr int kSumParts = kThreads / kFilters;

template <typename T>
inline constexpr int kStripTerms = 16 / kPerWord<T>;
template <typename T>
inline constexpr int kStepPositions = kWordsPerStep* kPerWord<T>;

using Sums = float[kStrips][kFragments][4];

template <typename T>
struct Task {
  Layer layer;
  Windows windows;
  int positions;  // Of a tile, rounded up to whole steps.
  int pitch;      // Of the wide tile.
  int tile_values;
  int strips;
  // Warps share out the strips 2^strip_shift ways, and the steps otherwise.
  int strip_shift;
  bool vectors;
  const T* thin;
  const T* wide;
  float* filter_partials;
  float* bias_partials;  // May be null.
};

template <int N, bool kPlanar, typename T>
__device__ __forceinline__ void LoadWide(const Task<T>& task,
                                         const Windows::Origin& origin,
                                         T* tile) {
  const Layer& layer = task.layer;
  const int first = blockIdx.y * kFilters;
  const int left = layer.filters - first;
  const T* sample =
      task.wide + origin.sample * layer.filters * layer.wide_positions;
  if constexpr (kPlanar) {
    const int warp = threadIdx.x / kWarpSize;
#pragma unroll 1
    for (int index = threadIdx.x % kWarpSize * N; index < task.positions;
         index += kWarpSize * N) {
      const Windows::Run run = task.windows.WideRun(layer, origin, index);
      const T* from = sample + (int64_t{first + warp} * layer.wide_positions +
                                run.position);
      T* to = tile + warp * task.pitch + index;
      const int count = run.length > 0 ? left - warp : 0;
#pragma unroll 8
      for (int filter = 0; filter < kFilters; filter += kWarps) {
        CopyValues<N>(to, from, filter < count);
        from += int64_t{kWarps} * layer.wide_positions;
        to += kWarps * task.pitch;
      }
    }
  } else {
    constexpr int kParts = kFilters / N;
    constexpr int kRun = Windows::kColumnStep;
    const int filter = threadIdx.x % kParts * N;
#pragma unroll 1
    for (int index = threadIdx.x / kParts * kRun; index < task.positions;
         index += kThreads / kParts * kRun) {
      const Windows::Run run = task.windows.WideRun(layer, origin, index);
      const T* from =
          sample + (int64_t{run.position} * layer.filters + first + filter);
      const int count = filter < left ? run.length : 0;
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        CopyValues<N>(tile + (index + i) * kRowPitch + filter,
                      from + i * layer.filters, i < count);
      }
    }
  }
}

// Two fragments of the wide tile, from `position` and `filter` on.
template <bool kPlanar, typename T>
__device__ __forceinline__ void LoadFragments(const T* tile, int pitch,
                                              int position, int filter,
                                              uint32_t (&b)[4]) {
  const int lane = threadIdx.x % kWarpSize;
  if constexpr (kPlanar) {
    LoadMatrices<false>(b, tile + (filter + lane / 16 * 8 + lane % 8) * pitch +
                               position + lane / 8 % 2 * kPerVector<T>);
  } else if constexpr (sizeof(T) == 2) {
    LoadMatrices<true>(
        b, tile + (position + lane % 16) * kRowPitch + filter + lane / 16 * 8);
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      b[i] =
          __float_as_uint(tile[(position + i % 2 * 4 + lane % 4) * kRowPitch +
                               filter + i / 2 * 8 + lane / 4]);
    }
  }
}

// Rows g and g + 8 of a strip are two float terms, or the halves of one term.
template <int kCount, bool kPlanar, typename T>
__device__ __forceinline__ void Accumulate(
    const Task<T>& task, const T* tile, const uint32_t* words,
    const int (&terms)[kStrips][2 / kPerWord<T>], Sums& sums) {
  const int next = 4 * task.layer.width.stride;
  const std::byte* own = reinterpret_cast<const std::byte*>(words) +
                         threadIdx.x % 4 * kPerWord<T> * next;
#pragma unroll 1
  for (int position =
           (threadIdx.x / kWarpSize >> task.strip_shift) * kStepPositions<T>;
       position < task.positions;
       position += (kWarps >> task.strip_shift) * kStepPositions<T>) {
    uint32_t a[kCount][4];
#pragma unroll
    for (int s = 0; s < 2; ++s) {
      if constexpr (sizeof(T) == 4) {
        const std::byte* window =
            own + task.windows.PositionOffset(task.layer, position) +
            4 * s * next;
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          a[i][2 * s] = WordAt(window, terms[i][0]);
          a[i][2 * s + 1] = WordAt(window, terms[i][1]);
        }
      } else {
        const std::byte* window =
            own + task.windows.PositionOffset(task.layer, position + 8 * s);
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          const uint32_t even = WordAt(window, terms[i][0]);
          const uint32_t odd = WordAt(window + next, terms[i][0]);
          a[i][2 * s] = __byte_perm(even, odd, 0x5410);
          a[i][2 * s + 1] = __byte_perm(even, odd, 0x7632);
        }
      }
    }
#pragma unroll
    for (int fragment = 0; fragment < kFragments; fragment += 2) {
      uint32_t both[4];
      LoadFragments<kPlanar>(tile, task.pitch, position, 8 * fragment, both);
      RoundOperands<T>(both);
      const uint32_t b[2][2] = {{both[0], both[1]}, {both[2], both[3]}};
#pragma unroll
      for (int i = 0; i < 2 * kCount; ++i) {
        Mma<T, 2>(sums[i / 2][fragment + i % 2], a[i / 2], b[i % 2]);
      }
    }
  }
}

// This thread's part of one filter's sum over the tile.
template <bool kPlanar, typename T>
__device__ __forceinline__ float SumTile(const Task<T>& task, const T* tile) {
  constexpr int kRun = kPlanar ? kPerVector<T> : 1;
  const int filter = threadIdx.x % kFilters;
  float sum = 0;
#pragma unroll 4
  for (int index = threadIdx.x / kFilters * kRun; index < task.positions;
       index += kSumParts * kRun) {
    const auto run =
        Packed<T, kRun>::Load(tile + (kPlanar ? filter * task.pitch + index
                                              : index * kRowPitch + filter));
#pragma unroll
    for (int i = 0; i < kRun; ++i) sum += run[i];
  }
  return sum;
}

// The strip that is number `index` of those of the warps that have `share`.
template <typename T>
__device__ __forceinline__ int StripOf(const Task<T>& task, int share,
                                       int index) {
  return ((blockIdx.z * kStrips + index) << task.strip_shift) + share;
}

// Adds up the warps that shared out the steps, and stores in W's order.
template <typename T>
__device__ __forceinline__ void StorePartials(const Task<T>& task,
                                              const Sums& sums, float* stage) {
  const Layer& layer = task.layer;
  const int lane = threadIdx.x % kWarpSize;
  const int row = lane % 16;
  const int first = blockIdx.y * kFilters;
  const int filters = std::min(int{kFilters}, layer.filters - first);
  const int shares = 1 << task.strip_shift;
  float* partials = task.filter_partials + int64_t{blockIdx.x} * layer.filters *
                                               layer.channels * layer.taps;
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
    for (int i = 0; i < 4 * kFragments; ++i) {
      stage[threadIdx.x / kWarpSize * kStageWords +
            (i / 4 * 8 + lane % 4 * 2 + i % 2) * kStagePitch + lane / 4 +
            i / 2 % 2 * 8] = sums[strip][i / 4][i % 4];
    }
    __syncthreads();
#pragma unroll 1
    for (int share = 0; share < shares; ++share) {
      const int at = task.windows.template FilterIndex<T>(
          layer,
          StripOf(task, share, strip) * kStripTerms<T> + row % kStripTerms<T>,
          row / kStripTerms<T>);
      if (at < 0) continue;
#pragma unroll 2
      for (int filter = threadIdx.x / 16; filter < filters;
           filter += kThreads / 16) {
        float sum = 0;
#pragma unroll 1
        for (int warp = share; warp < kWarps; warp += shares) {
          sum += stage[warp * kStageWords + filter * kStagePitch + row];
        }
        partials[(first + filter) * layer.filter_stride + at] = sum;
      }
    }
    __syncthreads();
  }
}

template <typename T, bool kPlanar>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    FilterGradientKernel(const Task<T> task) {
  FollowEarlierKernel();
  const Layer& layer = task.layer;
  const Windows& windows = task.windows;
  auto* tile = reinterpret_cast<T*>(DynamicSharedMemory());
  auto* words = reinterpret_cast<uint32_t*>(tile + task.tile_values);
  const int share = threadIdx.x / kWarpSize & ((1 << task.strip_shift) - 1);
  const bool sums_bias = task.bias_partials != nullptr && blockIdx.z == 0;

  int terms[kStrips][2 / kPerWord<T>];
#pragma unroll
  for (int i = 0; i < kStrips * 2 / kPerWord<T>; ++i) {
    terms[i % kStrips][i / kStrips] = windows.TermOffset(
        layer, StripOf(task, share, i % kStrips) * kStripTerms<T> +
                   i / kStrips * 8 + threadIdx.x % kWarpSize / 4);
  }

  Sums sums = {};
  float bias_sum = 0;
  for (int index = blockIdx.x; index < windows.tiles(); index += gridDim.x) {
    const Windows::Origin origin = windows.OriginOf(index);
    if (task.vectors) {
      LoadWide<kPerVector<T>, kPlanar>(task, origin, tile);
    } else {
      LoadWide<1, kPlanar>(task, origin, tile);
    }
    windows.Load<6>(layer, task.thin, origin, words);
    windows.PrefetchTile(layer, task.thin, index + gridDim.x);
    FinishBlockCopies();
    RoundTile<T>(words, windows.bytes());
    if (StripOf(task, share, 2) < task.strips) {
      Accumulate<3, kPlanar>(task, tile, words, terms, sums);
    } else {
      Accumulate<2, kPlanar>(task, tile, words, terms, sums);
    }
    if (sums_bias) bias_sum += SumTile<kPlanar>(task, tile);
    __syncthreads();
  }

  StorePartials(task, sums, reinterpret_cast<float*>(DynamicSharedMemory()));
  const int filter = blockIdx.y * kFilters + threadIdx.x % kFilters;
  if (sums_bias && filter < layer.filters) {
    task.bias_partials[(blockIdx.x * kSumParts + threadIdx.x / kFilters) *
                           layer.filters +
                       filter] = bias_sum;
  }
}

}  // namespace portafilter::few_channels::filter_gradient

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_FILTER_GRADIENT_KERNEL_H_
