// A bias gradient, from boxes that are in shared memory anyway. For .cu files.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_BOX_SUMS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_BOX_SUMS_H_

#include "operators/conv/solvers/common/box_ring.h"
#include "operators/conv/solvers/common/packed.h"

namespace portafilter {

// Those of the loading warpgroup that have nothing to load.
inline constexpr int kSummingWarps = kWarpsInGroup - 1;

// A warp's sums of a box's channels. A lane has one vector of some of the rows.
template <typename T>
class BoxSums {
 public:
  // How many rows the warp takes at a time, and this lane's among them.
  static __device__ __forceinline__ int RowsAtOnce(int row_bytes) {
    return row_bytes == 128 ? 4 : 8;
  }
  static __device__ __forceinline__ int OwnRow(int row_bytes) {
    return threadIdx.x % kWarpSize >> (row_bytes == 128 ? 3 : 2);
  }

  __device__ __forceinline__ void Add(uint32_t row, int row_bytes) {
    const auto vector = Packed<T, kVectorChannels>::Load(reinterpret_cast<T*>(
        SharedPointer(Swizzle(row + OwnByte(row_bytes), row_bytes))));
#pragma unroll
    for (int i = 0; i < kVectorChannels; ++i) sums_[i] += vector[i];
  }

  // Of the box's channels, that many exist.
  __device__ __forceinline__ void Store(int row_bytes, float* to,
                                        int channels) {
    const int channel = OwnByte(row_bytes) / 2;
#pragma unroll
    for (int i = 0; i < kVectorChannels; ++i) {
      for (int lanes = row_bytes / 16; lanes < kWarpSize; lanes *= 2) {
        sums_[i] += __shfl_xor_sync(kAllLanes, sums_[i], lanes);
      }
      if (OwnRow(row_bytes) == 0 && channel < channels) {
        to[channel + i] = sums_[i];
      }
    }
  }

 private:
  static __device__ __forceinline__ int OwnByte(int row_bytes) {
    return threadIdx.x * 16 & (row_bytes - 1);
  }

  float sums_[kVectorChannels] = {};
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_BOX_SUMS_H_
