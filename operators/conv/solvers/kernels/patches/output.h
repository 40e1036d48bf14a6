// Stores a warp's sums by way of shared memory, in the order of the tensor. For
// .cu files.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_OUTPUT_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_OUTPUT_H_

#include <cuda_runtime.h>

#include <cstdint>

#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/kernels/patches/factor.h"

namespace portafilter::patches {

// A warp computes strips of 16 rows and this many columns.
inline constexpr int kWarpColumns = 64;
inline constexpr int kFragments = kWarpColumns / 8;
inline constexpr int kStripPitch = kWarpColumns + 8;
inline constexpr int kStripBytes = 16 * kStripPitch * sizeof(float);

using Strip = float[kFragments][4];

struct Output {
  // Rounds a strip into `stage`, which gets a line for each set of rows that
  // alternate in memory.
  template <typename T>
  __device__ __forceinline__ void Stage(const Strip& sums, T* stage) const {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int row = lane / 4 + 8 * h;
      if (shift == 0) {
#pragma unroll
        for (int f = 0; f < kFragments; ++f) {
          const float pair[] = {sums[f][2 * h], sums[f][2 * h + 1]};
          StoreRounded(pair, stage + row * kStripPitch + 8 * f + lane % 4 * 2);
        }
      } else {
        T* to = stage +
                (((row >> shift) * kStripPitch + lane % 4 * 2) << shift) +
                (row & ((1 << shift) - 1));
#pragma unroll
        for (int i = 0; i < 2 * kFragments; ++i) {
          to[(i / 2 * 8 + i % 2) << shift] = T(sums[i / 2][2 * h + i % 2]);
        }
      }
    }
  }

  // Moves a staged strip to `out`. The offsets are those of its rows and
  // columns, or -1.
  template <typename T>
  __device__ __forceinline__ void Store(const T* stage, const int* row_offsets,
                                        const int* column_offsets,
                                        const Epilogue& epilogue,
                                        T* out) const {
    if (vectors) {
      StoreBy<kPerVector<T>>(stage, row_offsets, column_offsets, epilogue, out);
    } else {
      StoreBy<1>(stage, row_offsets, column_offsets, epilogue, out);
    }
  }

  template <int N, typename T>
  __device__ __forceinline__ void StoreBy(const T* stage,
                                          const int* row_offsets,
                                          const int* column_offsets,
                                          const Epilogue& epilogue,
                                          T* out) const {
    constexpr int kBatch = 4;
    const auto fetch = [&](unsigned index, Packed<T, N>& run) {
      const int row = index / kWarpColumns >> shift << shift;
      const int place = index - row * kWarpColumns;
      run = Packed<T, N>::Load(stage + row * kStripPitch + place);
      const int down = row_offsets[row];
      const int across = column_offsets[place >> shift];
      return (down | across) < 0 ? -1
                                 : down + across + (place & ((1 << shift) - 1));
    };
    const unsigned own = threadIdx.x % kWarpSize * N;
    if (epilogue.only_stores()) {
#pragma unroll 1
      for (unsigned first = own; first < 16 * kWarpColumns;
           first += kBatch * kWarpSize * N) {
        Packed<T, N> runs[kBatch];
        int at[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          at[i] = fetch(first + i * kWarpSize * N, runs[i]);
        }
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          if (at[i] >= 0) runs[i].Store(out + at[i]);
        }
      }
      return;
    }
#pragma unroll 1
    for (unsigned index = own; index < 16 * kWarpColumns;
         index += kWarpSize * N) {
      Packed<T, N> run;
      const int at = fetch(index, run);
      if (at < 0) continue;
      float values[N];
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = run[i];
      epilogue.Finish<T>(values, VectorAt{at});
    }
  }

  Indexer dimensions[2];
  int group_stride;
  int shift;  // 2^this rows alternate in memory.
  bool vectors;
};

}  // namespace portafilter::patches

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_OUTPUT_H_
