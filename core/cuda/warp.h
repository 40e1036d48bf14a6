// Building blocks of kernels. For .cu files.
#ifndef PORTAFILTER_CORE_CUDA_WARP_H_
#define PORTAFILTER_CORE_CUDA_WARP_H_

#include <cuda_runtime.h>

namespace portafilter {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;

// The sum over the warp, in every lane. The order of the additions is fixed.
template <typename Real>
__device__ __forceinline__ Real SumOverWarp(Real value) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

// Likewise over a one-dimensional block of whole warps, all of which call it.
template <typename Real>
__device__ __forceinline__ Real SumOverBlock(Real value) {
  __shared__ Real warp_sums[kWarpSize];
  const unsigned lane = threadIdx.x % kWarpSize;
  value = SumOverWarp(value);
  __syncthreads();  // An earlier call may still be reading.
  if (lane == 0) warp_sums[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  return SumOverWarp(lane < blockDim.x / kWarpSize ? warp_sums[lane] : Real{0});
}

// Two lanes that far apart each have two terms. The lower lane gets the sum of
// the `low` ones, and the upper that of the `high` ones.
__device__ __forceinline__ float FoldLanes(float low, float high,
                                           int distance) {
  const bool upper = (threadIdx.x & distance) != 0;
  return (upper ? high : low) +
         __shfl_xor_sync(kAllLanes, upper ? low : high, distance);
}

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_WARP_H_
