// A rectangle of the wide tensor in shared memory, a chunk of its channels at a
// time, from which fragments are loaded at any shift. For .cu files.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_SOURCES_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_SOURCES_H_

#include <cuda_runtime.h>

#include <cstdint>

#include "core/cuda/divisor.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/kernels/few_channels/layer.h"

namespace portafilter::few_channels {

// There is a plane for each word of channels (kPlanes), or, for a channels-last
// tensor of whole vectors, for each vector. Offsets are in words. The block's x
// runs over lanes.
class Sources {
 public:
  // Rectangles start at `first_column` plus a multiple of 16. A chunk is 1 or 2
  // `steps` deep.
  Sources(const Layer& layer, int rows, int columns, int first_column,
          int steps)
      : rows_(rows), steps_(steps) {
    const int per_vector = 16 / layer.value_bytes;
    const bool whole =
        layer.aligned &&
        (layer.planar ? layer.width.wide : layer.filters) % per_vector == 0;
    in_planes_ = layer.planar || !whole;
    run_ = layer.planar && whole ? per_vector : 1;
    lead_ = first_column & (run_ - 1);
    runs_ = Divisor(CeilDiv(lead_ + columns, run_));
    pitch_ = runs_.value() * run_;
    // Skewed so that neither copies nor fragments meet in a bank.
    plane_ = in_planes_ ? RoundUp(rows * pitch_ - 8, 32) + 8
                        : RoundUp(4 * rows * pitch_, 32) + 16 / steps;
  }

  bool in_planes() const { return in_planes_; }
  __device__ int steps() const { return steps_; }
  __host__ __device__ int words() const {
    return steps_ * (in_planes_ ? kWordsPerStep : 2) * plane_;
  }

  // A fragment of 16 positions in a row lies at the sum of these three.
  template <bool kPlanes>
  __device__ __forceinline__ int LaneOffset() const {
    return kPlanes ? threadIdx.x % 4 * plane_ + threadIdx.x / 4 + lead_
                   : threadIdx.x / 16 * plane_ + threadIdx.x % 16 * 4;
  }
  template <bool kPlanes>
  __device__ __forceinline__ int StepOffset(int step) const {
    return step * (kPlanes ? kWordsPerStep : 2) * plane_;
  }
  template <bool kPlanes>
  __device__ __forceinline__ int Offset(int row, int column) const {
    return (row * pitch_ + column) * (kPlanes ? 1 : 4);
  }

  template <bool kPlanes>
  __device__ __forceinline__ void LoadFragment(const uint32_t* words,
                                               uint32_t (&a)[4]) const {
    if constexpr (kPlanes) {
#pragma unroll
      for (int i = 0; i < 4; ++i) a[i] = words[i / 2 * 4 * plane_ + i % 2 * 8];
    } else {
      LoadMatrices<false>(a, words);
    }
  }

  // Starts copying one chunk of the rectangle at (row, column) of `sample`.
  template <bool kPlanes, typename T>
  __device__ __forceinline__ void Load(const Layer& layer, const T* sample,
                                       int row, int column, int chunk,
                                       uint32_t* words) const {
    const int first = chunk * steps_ * kWordsPerStep * kPerWord<T>;
    if constexpr (!kPlanes) {
      const int part = Thread() & (2 * steps_ - 1);
      const int filter = first + part * kPerVector<T>;
#pragma unroll 2
      for (int i = Thread() >> steps_; i < rows_ * pitch_;
           i += Threads() >> steps_) {
        const int at = Locate(layer, row, column, i, 1);
        CopyAsync<16>(words + part * plane_ + 4 * i,
                      sample + (at * layer.filters + filter),
                      at >= 0 && filter < layer.filters);
      }
    } else if (run_ == 1) {
      LoadPlanes<1>(layer, sample, row, column, first, words);
    } else {
      LoadPlanes<kPerVector<T>>(layer, sample, row, column - lead_, first,
                                words);
    }
  }

 private:
  static __device__ __forceinline__ int Thread() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * kWarpSize + threadIdx.x;
  }
  static __device__ __forceinline__ int Threads() {
    return blockDim.z * blockDim.y * kWarpSize;
  }

  // The position in the sample of the rectangle's run `index`, or -1.
  __device__ __forceinline__ int Locate(const Layer& layer, int row, int column,
                                        int index, int run) const {
    const auto [down, across] = runs_.Divide(index);
    const unsigned y = row + down;
    const unsigned x = column + across * run;
    return y < static_cast<unsigned>(layer.height.wide) &&
                   x < static_cast<unsigned>(layer.width.wide)
               ? static_cast<int>(y * layer.width.wide + x)
               : -1;
  }

  // Runs of N positions, four planes at a time.
  template <int N, typename T>
  __device__ __forceinline__ void LoadPlanes(const Layer& layer,
                                             const T* sample, int row,
                                             int column, int first,
                                             uint32_t* words) const {
    constexpr int kBatch = 4 * kPerWord<T>;
    const int64_t filter_step = layer.planar ? layer.wide_positions : 1;
    const int part = Threads() / kWarpSize % 2 == 0 ? 1 : 0;
    // An even number of warps shares out the planes too, for fuller rounds.
    const int warp = Thread() / kWarpSize;
#pragma unroll 1
    for (int i = (warp >> part) * kWarpSize + threadIdx.x;
         i < rows_ * runs_.value(); i += Threads() >> part) {
      const int at = Locate(layer, row, column, i, N);
      const int left = at < 0 ? 0 : layer.filters - first;
      const T* from = sample + first * filter_step +
                      at * (layer.planar ? 1 : layer.filters);
#pragma unroll 1
      for (int batch = warp & part; batch < 2 * steps_; batch += 1 + part) {
        CopyPlanes<N>(from + batch * kBatch * filter_step, filter_step,
                      left - batch * kBatch,
                      words + 4 * batch * plane_ + N * i);
      }
    }
  }

  // Channels from number `left` on are zeros.
  template <int N, typename T>
  __device__ __forceinline__ void CopyPlanes(const T* from, int64_t filter_step,
                                             int left, uint32_t* to) const {
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        CopyAsync<4 * N>(to + i * plane_, from + i * filter_step, i < left);
      }
    } else if constexpr (N == 1) {
      uint16_t bits[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        bits[i] = i < left ? from[i * filter_step].bits : 0;
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        to[i * plane_] = __byte_perm(bits[2 * i], bits[2 * i + 1], 0x5410);
      }
    } else {
      uint4 runs[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        runs[i] = i < left
                      ? *reinterpret_cast<const uint4*>(from + i * filter_step)
                      : uint4{};
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint4 low = runs[2 * i];
        const uint4 high = runs[2 * i + 1];
        auto* vectors = reinterpret_cast<uint4*>(to + i * plane_);
        vectors[0] = Interleave(low.x, low.y, high.x, high.y);
        vectors[1] = Interleave(low.z, low.w, high.z, high.w);
      }
    }
  }

  static __device__ __forceinline__ uint4 Interleave(uint32_t low0,
                                                     uint32_t low1,
                                                     uint32_t high0,
                                                     uint32_t high1) {
    return {__byte_perm(low0, high0, 0x5410), __byte_perm(low0, high0, 0x7632),
            __byte_perm(low1, high1, 0x5410), __byte_perm(low1, high1, 0x7632)};
  }

  int rows_, steps_;
  bool in_planes_;
  int run_;       // Positions that one copy moves.
  int lead_;      // Columns before the rectangle, which align the copies.
  Divisor runs_;  // In a row.
  int pitch_, plane_;
};

}  // namespace portafilter::few_channels

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_SOURCES_H_
