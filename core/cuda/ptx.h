// The PTX instructions that our kernels use, for compute capability 8.0 and up.
// For .cu files. Without nvcc they are only declared, for the tests' emulator.
//
// In the fragment layouts, g is lane / 4 and t is lane % 4.
#ifndef PORTAFILTER_CORE_CUDA_PTX_H_
#define PORTAFILTER_CORE_CUDA_PTX_H_

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/float16.h"

namespace portafilter {

// The launch's shared memory, aligned to 128 bytes.
__device__ inline std::byte* DynamicSharedMemory();

// For LaunchEarly. The first lets such a kernel start, and the second waits
// until the one before has finished and its writes are visible. They do nothing
// in code for compute capabilities before 9.0.
__device__ inline void LetLaterKernelStart();
__device__ inline void WaitForEarlierKernel();

// Both, for a kernel that has nothing to set up.
__device__ __forceinline__ void FollowEarlierKernel() {
  WaitForEarlierKernel();
  LetLaterKernelStart();
}

// Starts copying 4, 8 or 16 bytes to shared memory; zeros if not `valid`, and
// then `from` is not read. Both addresses are aligned to the size.
template <int kBytes>
__device__ __forceinline__ void CopyAsync(void* to, const void* from,
                                          bool valid = true);

// Closes a group of this thread's copies.
__device__ inline void CommitCopies();

// Waits until at most that many of this thread's groups are unfinished.
template <int kPending>
__device__ __forceinline__ void WaitForCopies();

// ldmatrix: loads 1, 2 or 4 matrices of 8 rows of 16 bytes from shared memory.
// Lane 8m + r gives row r of matrix m, aligned to 16 bytes. A lane gets 16-bit
// elements (g, 2t) and (g, 2t + 1) of each; transposed, (2t, g) and (2t + 1,
// g).
template <bool kTransposed, int kCount>
__device__ __forceinline__ void LoadMatrices(uint32_t (&matrices)[kCount],
                                             const void* row);

// movmatrix: transposes one such matrix across the warp.
__device__ inline uint32_t TransposeMatrix(uint32_t matrix);

// mma.sync: D (16 x 8) += A (16 x K) B (K x 8). A register holds E = 2 values
// of Half or BFloat16, or E = 1 float, read as TF32; K = 4 E kSteps.
//   a[2s + h]: row g + 8h, columns from E (4s + t)
//   b[s]:      column g, rows from E (4s + t)
//   d[2h + j]: row g + 8h, column 2t + j
template <typename T, int kSteps>
__device__ __forceinline__ void Mma(float (&d)[4],
                                    const uint32_t (&a)[2 * kSteps],
                                    const uint32_t (&b)[kSteps]);

// Rounds to nearest. Mma by itself drops the 13 lowest bits.
__device__ inline uint32_t RoundToTf32(float value);

// Two rounded values of Half or BFloat16, the first in the low bits.
template <typename T>
__device__ __forceinline__ uint32_t PackPair(float low, float high);

#ifdef __CUDACC__

__device__ __forceinline__ uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ inline std::byte* DynamicSharedMemory() {
  extern __shared__ __align__(128) std::byte dynamic_shared_memory[];
  return dynamic_shared_memory;
}

__device__ inline void LetLaterKernelStart() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void WaitForEarlierKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

template <int kBytes>
__device__ __forceinline__ void CopyAsync(void* to, const void* from,
                                          bool valid) {
  const int read = valid ? kBytes : 0;
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(SharedAddress(to)), "l"(from), "r"(read)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :
                 : "r"(SharedAddress(to)), "l"(from), "n"(kBytes), "r"(read)
                 : "memory");
  }
}

__device__ inline void CommitCopies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int kPending>
__device__ __forceinline__ void WaitForCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

#define PF_LOAD_MATRICES(modifier)                                \
  if constexpr (kCount == 1) {                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x1" modifier         \
                 ".shared.b16 {%0}, [%1];"                        \
                 : "=r"(m[0])                                     \
                 : "r"(address));                                 \
  } else if constexpr (kCount == 2) {                             \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" modifier         \
                 ".shared.b16 {%0, %1}, [%2];"                    \
                 : "=r"(m[0]), "=r"(m[1])                         \
                 : "r"(address));                                 \
  } else {                                                        \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier         \
                 ".shared.b16 {%0, %1, %2, %3}, [%4];"            \
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) \
                 : "r"(address));                                 \
  }

template <bool kTransposed, int kCount>
__device__ __forceinline__ void LoadMatrices(uint32_t (&m)[kCount],
                                             const void* row) {
  static_assert(kCount == 1 || kCount == 2 || kCount == 4);
  const uint32_t address = SharedAddress(row);
  if constexpr (kTransposed) {
    PF_LOAD_MATRICES(".trans")
  } else {
    PF_LOAD_MATRICES("")
  }
}

#undef PF_LOAD_MATRICES

__device__ inline uint32_t TransposeMatrix(uint32_t matrix) {
  uint32_t result;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;"
               : "=r"(result)
               : "r"(matrix));
  return result;
}

#define PF_MMA(long_shape, short_shape, type)                                  \
  if constexpr (kSteps == 2) {                                                 \
    asm volatile("mma.sync.aligned." long_shape ".row.col.f32." type "." type  \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "         \
                 "{%0, %1, %2, %3};"                                           \
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])              \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]),      \
                   "r"(b[1]));                                                 \
  } else {                                                                     \
    asm volatile("mma.sync.aligned." short_shape ".row.col.f32." type "." type \
                 ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"    \
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])              \
                 : "r"(a[0]), "r"(a[1]), "r"(b[0]));                           \
  }

template <typename T, int kSteps>
__device__ __forceinline__ void Mma(float (&d)[4],
                                    const uint32_t (&a)[2 * kSteps],
                                    const uint32_t (&b)[kSteps]) {
  static_assert(kSteps == 1 || kSteps == 2);
  if constexpr (std::is_same_v<T, Half>) {
    PF_MMA("m16n8k16", "m16n8k8", "f16")
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    PF_MMA("m16n8k16", "m16n8k8", "bf16")
  } else {
    PF_MMA("m16n8k8", "m16n8k4", "tf32")
  }
}

#undef PF_MMA

__device__ inline uint32_t RoundToTf32(float value) {
  uint32_t result;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(result) : "f"(value));
  return result;
}

template <typename T>
__device__ __forceinline__ uint32_t PackPair(float low, float high) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

#endif  // __CUDACC__

}  // namespace portafilter

#ifndef __CUDACC__
#include <emulated_ptx.h>
#endif

#endif  // PORTAFILTER_CORE_CUDA_PTX_H_
