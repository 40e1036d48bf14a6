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

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_WARP_H_
