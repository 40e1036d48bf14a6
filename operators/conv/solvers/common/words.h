// Tensor cores take their operands in 32-bit words: one float, or two 16-bit
// values. Kernels that count in words serve all three types. For .cu files.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_WORDS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_WORDS_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "core/cuda/ptx.h"
#include "core/cuda/runtime.h"
#include "core/data_type.h"
#include "operators/conv/solvers/common/packed.h"

namespace portafilter {

template <typename T>
inline constexpr int kPerWord = 4 / sizeof(T);

// The depth of one Mma<T, 2>.
inline constexpr int kWordsPerStep = 8;

// As DispatchFloat, for a type other than float64.
template <typename Body>
auto DispatchWordType(DataType type, const Body& body) {
  return DispatchAmong<float, Half, BFloat16>(type, body);
}

// The operand whose element i is value(i).
template <typename T, typename Value>
__device__ __forceinline__ uint32_t MakeWord(const Value& value) {
  if constexpr (sizeof(T) == 4) {
    return RoundToTf32(value(0));
  } else {
    return PackPair<T>(value(0), value(1));
  }
}

// Prepares loaded words for tensor cores. Those drop a float's 13 lowest bits,
// which would shrink every product. Half a TF32 step away from zero makes that
// a rounding to nearest. Infinities and NaN stay as they are.
template <typename T, int N>
__device__ __forceinline__ void RoundOperands(uint32_t (&words)[N]) {
  if constexpr (sizeof(T) == 4) {
    constexpr uint32_t kSignAndExponent = 0xff800000;
#pragma unroll
    for (uint32_t& word : words) {
      word = __float_as_uint(fmaf(__uint_as_float(word & kSignAndExponent),
                                  0x1p-11F, __uint_as_float(word)));
    }
  }
}

// Likewise for a tile in shared memory, which is cheaper where each value is
// loaded many times. A one-dimensional block calls it after a barrier, and may
// then read the tile. `bytes` is a multiple of 16.
template <typename T>
__device__ __forceinline__ void RoundTile([[maybe_unused]] void* tile,
                                          [[maybe_unused]] int bytes) {
  if constexpr (sizeof(T) == 4) {
    auto* const words = static_cast<uint32_t*>(tile);
#pragma unroll 4
    for (int i = 4 * threadIdx.x; i < bytes / 4; i += 4 * blockDim.x) {
      auto vector = Packed<uint32_t, 4>::Load(words + i);
      RoundOperands<T>(vector.values);
      vector.Store(words + i);
    }
    __syncthreads();
  }
}

// Rounds N values, a whole number of words, for storing.
template <typename T, int N>
__device__ __forceinline__ Packed<uint32_t, N / kPerWord<T>> RoundToWords(
    const float (&values)[N]) {
  Packed<uint32_t, N / kPerWord<T>> words;
#pragma unroll
  for (int i = 0; i < N / kPerWord<T>; ++i) {
    if constexpr (sizeof(T) == 4) {
      words[i] = __float_as_uint(values[i]);
    } else {
      words[i] = PackPair<T>(values[2 * i], values[2 * i + 1]);
    }
  }
  return words;
}

template <typename T, int N>
__device__ __forceinline__ void StoreRounded(const float (&values)[N], T* to) {
  RoundToWords<T>(values).Store(reinterpret_cast<uint32_t*>(to));
}

// A lane holds two of each eight columns of a product. If column n stands for
// this one, they join up into whole vectors.
template <typename T>
__device__ __forceinline__ int ColumnInVectors(int n) {
  constexpr int kRun = kPerVector<T>;
  return n / (4 * kRun) * (4 * kRun) + n % 8 / 2 * kRun +
         n % (4 * kRun) / 8 * 2 + n % 2;
}

// Copies N values to shared memory, or zeros if not `valid`. One 16-bit value
// is too small for CopyAsync, so it is copied at once.
template <int N, typename T>
__device__ __forceinline__ void CopyValues(T* to, const T* from, bool valid) {
  if constexpr (N * sizeof(T) >= 4) {
    CopyAsync<N * sizeof(T)>(to, from, valid);
  } else {
    to->bits = valid ? __ldg(&from->bits) : 0;
  }
}

// The word that many bytes further on. It saves a shift for each address.
__device__ __forceinline__ uint32_t WordAt(const std::byte* base, int bytes) {
  return *reinterpret_cast<const uint32_t*>(base + bytes);
}

// After this, the whole block sees all that it has copied.
__device__ __forceinline__ void FinishBlockCopies() {
  CommitCopies();
  WaitForCopies<0>();
  __syncthreads();
}

// Asks for a line of global memory to be brought to the L2 cache.
__device__ __forceinline__ void Prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDACC__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// How many blocks with that much shared memory one multiprocessor holds, up to
// `most`. Zero if even one does not fit.
inline int ResidentBlocks(const GpuInfo& gpu, size_t shared_bytes, int most) {
  constexpr size_t kReservedBytes = 1024;  // By the driver, for each block.
  return static_cast<int>(
      std::min<size_t>(most, (gpu.max_shared_bytes + kReservedBytes) /
                                 (shared_bytes + kReservedBytes)));
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_WORDS_H_
