// Stores a warp's results for 32 columns, of which each lane has eight.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_STORES_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_STORES_H_

#include "operators/conv/solvers/kernels/halo/task.h"

namespace portafilter::halo {

template <typename T, int kRows>
struct ChunkStore {
  // `exists` and `channel` are of this lane's columns.
  __device__ __forceinline__ void operator()(int first_column, bool exists,
                                             int channel) const {
    if (task.writes_vectors) [[likely]] {
      StoreVectors(exists, channel);
    } else if (task.writes_planes) {
      StoreInPlanes(first_column);
    } else if (exists) {
      StoreValues(channel);
    }
  }

  __device__ __forceinline__ void StoreVectors(bool exists, int channel) const {
    T* const out = static_cast<T*>(task.out) + channel;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      uint32_t words[4];
      memcpy(words, &rounded[row], sizeof(words));
      StoreWordsIf(exists && positions[row] >= 0,
                   out + int64_t{positions[row]} * task.channels, words);
    }
  }

  __device__ __forceinline__ void StoreValues(int channel) const {
    T* const out = static_cast<T*>(task.out) + channel;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      T* const to = out + int64_t{positions[row]} * task.channels;
#pragma unroll
      for (int c = 0; c < kStepChannels; ++c) {
        if (positions[row] >= 0 && channel + c < task.channels) {
          to[c] = rounded[row][c];
        }
      }
    }
  }

  // A store that fills only part of a sector is several times slower, so each
  // takes two lines of eight pixels that are neighbours.
  __device__ __forceinline__ void StoreInPlanes(int first_channel) const {
    if constexpr (kRows == 4) {
      if (task.form == Form::kSquare) {
        StoreLines<0, 2>(first_channel);
        StoreLines<1, 3>(first_channel);
        return;
      }
      StoreLines<2, 3>(first_channel);
    }
    StoreLines<0, 1>(first_channel);
  }

  // Even lanes end with a run of the left line, and odd lanes with one of the
  // right, in four channels.
  template <int kLeft, int kRight>
  __device__ __forceinline__ void StoreLines(int first_channel) const {
    const int lane = threadIdx.x % kWarpSize;
    const bool is_odd = lane % 2 != 0;
    const int position =
        __shfl_sync(kAllLanes, is_odd ? positions[kRight] : positions[kLeft],
                    lane / 2 % 2 * 4 * kPlanarRun + lane % 2);
    const int channel = first_channel + lane / 8 * kStepChannels + lane / 4 % 2;
    const auto [sample, in_plane] = task.plane.Divide(std::max(position, 0));
    const int64_t plane = task.plane.value();
    T* to = static_cast<T*>(task.out) + in_plane +
            (int64_t{sample} * task.channels + channel) * plane;
    uint32_t left[4];
    uint32_t right[4];
    memcpy(left, &rounded[kLeft], sizeof(left));
    memcpy(right, &rounded[kRight], sizeof(right));
#pragma unroll
    for (int i = 0; i < 4; ++i, to += 2 * plane) {
      const uint32_t of_left = TransposeMatrix(left[i]);
      const uint32_t of_right = TransposeMatrix(right[i]);
      const uint32_t other =
          __shfl_xor_sync(kAllLanes, is_odd ? of_left : of_right, 1);
      const uint32_t run[2] = {is_odd ? other : of_left,
                               is_odd ? of_right : other};
      StoreWordsIf(position >= 0 && channel + 2 * i < task.channels, to, run);
    }
  }

  const Task& task;
  const ChannelVector<T> (&rounded)[kRows];
  const int (&positions)[kRows];  // Negative where a row does not exist.
};

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_STORES_H_
