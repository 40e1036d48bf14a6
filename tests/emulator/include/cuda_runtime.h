// The parts of the CUDA language that our kernels use, for the emulator.
#ifndef PORTAFILTER_TESTS_EMULATOR_INCLUDE_CUDA_RUNTIME_H_
#define PORTAFILTER_TESTS_EMULATOR_INCLUDE_CUDA_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <memory>  // It uses __noinline__ itself, so it comes before the macro.
#include <utility>

#define __host__
#define __device__
#define __global__
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)

inline namespace emulated_cuda {

inline const dim3& threadIdx = portafilter::emulator::thread_index;
inline const dim3& blockIdx = portafilter::emulator::block_index;
inline const dim3& blockDim = portafilter::emulator::block_size;
inline const dim3& gridDim = portafilter::emulator::grid_size;

template <typename T>
struct alignas(2 * sizeof(T)) Vector2 {
  T x, y;
};
template <typename T>
struct alignas(4 * sizeof(T)) Vector4 {
  T x, y, z, w;
};
using float2 = Vector2<float>;
using float4 = Vector4<float>;
using int2 = Vector2<int>;
using int4 = Vector4<int>;
using uint2 = Vector2<unsigned>;
using uint4 = Vector4<unsigned>;

inline void __syncthreads() { portafilter::emulator::SyncBlock(); }

inline void __syncwarp() {
  int nothing = 0;
  portafilter::emulator::Collective(
      &nothing, [](const portafilter::emulator::WarpOperands&) {});
}

inline int LaneOfThread() {
  return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) %
         portafilter::emulator::kLanes;
}

// Masks are not modelled: every lane that has not returned takes part.
template <typename T>
T __shfl_sync(unsigned /*mask*/, T value, int source) {
  struct Exchange {
    T value;
    int source;
    T result;
  } own = {value, source & 31, value};
  portafilter::emulator::Collective(
      &own, [](const portafilter::emulator::WarpOperands& lanes) {
        for (void* lane : lanes) {
          auto* to = static_cast<Exchange*>(lane);
          if (to == nullptr) continue;
          std::memset(static_cast<void*>(&to->result), 0xff, sizeof(T));
          if (const void* from = lanes[to->source]) {
            to->result = static_cast<const Exchange*>(from)->value;
          }
        }
      });
  return own.result;
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return __shfl_sync(mask, value, LaneOfThread() ^ bits);
}
template <typename T>
T __shfl_up_sync(unsigned mask, T value, int distance) {
  const int lane = LaneOfThread();
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}
template <typename T>
T __shfl_down_sync(unsigned mask, T value, int distance) {
  const int lane = LaneOfThread();
  return __shfl_sync(mask, value,
                     lane + distance > 31 ? lane : lane + distance);
}

template <typename T>
T __ldg(const T* from) {
  return *from;
}
// Blocks run one after another, and threads give way only where they wait.
template <typename T>
T atomicAdd(T* to, T value) {
  return std::exchange(*to, *to + value);
}
inline float __uint_as_float(uint32_t bits) {
  return std::bit_cast<float>(bits);
}
inline uint32_t __float_as_uint(float value) {
  return std::bit_cast<uint32_t>(value);
}
inline int __popc(uint32_t bits) { return std::popcount(bits); }
inline uint32_t __umulhi(uint32_t a, uint32_t b) {
  return (uint64_t{a} * b) >> 32;
}
inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t{high} << 32 | low) >> (shift & 31);
}
inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) {
    const uint32_t byte = (selector >> (4 * i)) & 7;
    result |= (((uint64_t{high} << 32 | low) >> (8 * byte)) & 0xff) << (8 * i);
  }
  return result;
}

}  // namespace emulated_cuda

#endif  // PORTAFILTER_TESTS_EMULATOR_INCLUDE_CUDA_RUNTIME_H_
