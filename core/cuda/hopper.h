// The instructions of compute capability 9.0 that our kernels use. For .cu
// files of targets with `hopper = True`. Without nvcc they are only declared,
// for the tests' emulator.
#ifndef PORTAFILTER_CORE_CUDA_HOPPER_H_
#define PORTAFILTER_CORE_CUDA_HOPPER_H_

#include "core/cuda/ptx.h"
#include "core/host_device.h"

namespace portafilter {

// Four warps, the first of which has an index that four divides.
inline constexpr int kWarpgroupSize = 128;
inline constexpr int kWarpsInGroup = 4;

// Barriers and operands are named by their address in shared memory.
__device__ inline uint32_t SharedAddress(const void* pointer);
__device__ inline std::byte* SharedPointer(uint32_t address);

// mbarrier: 8 bytes, whose phase ends with that many
// arrivals. The block must synchronize between this and its first use.
__device__ inline void InitBarrier(uint32_t barrier, int arrivals);
__device__ inline void Arrive(uint32_t barrier);
// The same with no branch.
__device__ inline void ArriveIf(bool wanted, uint32_t barrier);
// Arrives once this thread's calls of CopyAsync have finished.
__device__ inline void ArriveAfterCopies(uint32_t barrier);
// Waits for the end of a phase of that parity. A new barrier is in phase 0, and
// counts as having ended phase 1.
__device__ inline void WaitForPhase(uint32_t barrier, int parity);

// As __syncthreads, for one of up to 15 warpgroups, which gives its number.
__device__ inline void SyncWarpgroup(int number);

// Starts copying whole, aligned 16 bytes to shared memory. The barrier's phase,
// in which this thread must yet arrive, lasts until they are there.
__device__ inline void CopyBulk(void* to, const void* from, int bytes,
                                uint32_t barrier);

// Lets WarpgroupMma and StoreBox see what was written other than by CopyBulk.
__device__ inline void FenceForTensorCores();

// setmaxnreg: a warpgroup gives up registers, or waits to get more.
template <int kRegisters>
__device__ __forceinline__ void LowerRegisterLimit();
template <int kRegisters>
__device__ __forceinline__ void RaiseRegisterLimit();

// wgmma: starts D (64 x 2 kSums) += A B, for 32 bytes of T along the sum. Each
// warp has 16 rows, laid out as for Mma<T, 2>: d[4i] to d[4i + 3] are those of
// columns 8i and up. Nothing may touch `d` or write `a` or B until it is done.
template <typename T, bool kTransposedB = false, int kSums>
__device__ __forceinline__ void WarpgroupMma(float (&d)[kSums],
                                             const uint32_t (&a)[4],
                                             uint64_t b);
// The same with a 16-bit A that is described as B is. A transposed one is from
// TransposedRows.
template <typename T, bool kTransposedA = false,
          bool kTransposedB = kTransposedA, int kSums>
__device__ __forceinline__ void WarpgroupMma(float (&d)[kSums], uint64_t a,
                                             uint64_t b);
// These two enclose a group of WarpgroupMma.
__device__ inline void BeginProducts();
__device__ inline void CommitProducts();
// Waits until at most that many groups are unfinished.
template <int kPending>
__device__ __forceinline__ void WaitForProducts();

// Stores 1, 2 or 4 aligned words to global memory, in one instruction and with
// no branch.
template <int kCount>
__device__ __forceinline__ void StoreWordsIf(bool wanted, void* to,
                                             const uint32_t (&words)[kCount]);

// Likewise 4 words to shared memory.
__device__ inline void StoreSharedIf(bool wanted, uint32_t to,
                                     const uint32_t (&words)[4]);

// stmatrix: the reverse of LoadMatrices<false>, for 2 or 4 matrices.
template <int kCount>
__device__ __forceinline__ void StoreMatrices(
    uint32_t row, const uint32_t (&matrices)[kCount]);

// Likewise of LoadMatrices<true>.
__device__ inline void StoreTransposedMatrices(uint32_t row,
                                               const uint32_t (&matrices)[4]);

// As RoundToTf32 but for ties, in one instruction.
__device__ inline uint32_t RoundToEvenTf32(float value);

// Keeps the compiler from moving a use of the register across this point.
__device__ inline void Pin(float& value);
__device__ inline void Pin(uint32_t& value);

// Describes a B whose columns have their first 16 bytes side by side at
// `start`, and their second `half_pitch` bytes further on.
__device__ __forceinline__ uint64_t HalvedOperand(uint32_t start,
                                                  int half_pitch) {
  return start >> 4 | static_cast<uint64_t>(half_pitch) << 12 |
         uint64_t{128 >> 4} << 32;
}

// Describes a B whose columns are 128 bytes apart, in memory aligned to 1024.
// Byte i of column c is at i ^ (c % 8 * 16). `start` names i = 0, 32, 64 or 96.
__device__ __forceinline__ uint64_t SwizzledOperand(uint32_t start) {
  return start >> 4 | uint64_t{1} << 16 | uint64_t{1024 >> 4} << 32 |
         uint64_t{1} << 62;
}

// Where a byte lies among rows of 64 or 128 bytes that CopyBox has written.
__device__ __forceinline__ uint32_t Swizzle(uint32_t address, int row_bytes) {
  return address ^ (address >> 3 & (row_bytes - 16));
}

// Describes such rows as lying along the sum, which takes two lines of eight
// that are `line_bytes` apart. A row's values lie along M or N, and the next
// lot are `further_bytes` on.
PF_HOST_DEVICE inline uint64_t TransposedRows(uint32_t start, int row_bytes,
                                              int line_bytes,
                                              int further_bytes) {
  const uint32_t high = line_bytes >> 4 | (row_bytes == 128 ? 1U : 2U) << 30;
  return uint64_t{high} << 32 | (start >> 4 | further_bytes << 12);
}

// Describes them as lying along M or N. The swizzle goes by the address alone,
// so any row may be the first.
__device__ __forceinline__ uint64_t SwizzledRows(uint32_t start, int row_bytes,
                                                 int line_bytes) {
  return TransposedRows(start, row_bytes, line_bytes, /*further_bytes=*/16);
}

// The same operand, that many times 16 bytes further on.
__device__ __forceinline__ uint64_t Advanced(uint64_t operand, int vectors) {
  return (operand & ~uint64_t{UINT32_MAX}) |
         (static_cast<uint32_t>(operand) + vectors);
}

#ifdef __CUDACC__

__device__ inline void ArriveIf(bool wanted, uint32_t barrier) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; "
      "@p mbarrier.arrive.shared::cta.b64 _, [%1]; }"
      :
      : "r"(static_cast<int>(wanted)), "r"(barrier)
      : "memory");
}

__device__ inline void SyncWarpgroup(int number) {
  asm volatile("bar.sync %0, %1;" ::"r"(number + 1), "n"(kWarpgroupSize)
               : "memory");
}

__device__ inline std::byte* SharedPointer(uint32_t address) {
  return static_cast<std::byte*>(__cvta_shared_to_generic(address));
}

__device__ inline void InitBarrier(uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
               :
               : "r"(barrier), "r"(arrivals)
               : "memory");
}

__device__ inline void Arrive(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
               :
               : "r"(barrier)
               : "memory");
}

__device__ inline void ArriveAfterCopies(uint32_t barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];"
               :
               : "r"(barrier)
               : "memory");
}

__device__ inline void WaitForPhase(uint32_t barrier, int parity) {
  asm volatile(
      "{ .reg .pred ended; AGAIN: "
      "mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; "
      "@!ended bra AGAIN; }"
      :
      : "r"(barrier), "r"(parity)
      : "memory");
}

__device__ inline void CopyBulk(void* to, const void* from, int bytes,
                                uint32_t barrier) {
  asm volatile(
      "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%3], %2; "
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1], %2, [%3];"
      :
      : "r"(SharedAddress(to)), "l"(from), "r"(bytes), "r"(barrier)
      : "memory");
}

__device__ inline void FenceForTensorCores() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

template <int kRegisters>
__device__ __forceinline__ void LowerRegisterLimit() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ __forceinline__ void RaiseRegisterLimit() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// The instruction names each of its registers.
#define PF_FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define PF_NAMES_16                  \
  "%0, %1, %2, %3, %4, %5, %6, %7, " \
  "%8, %9, %10, %11, %12, %13, %14, %15"
#define PF_SUMS_16 PF_FOUR(0), PF_FOUR(4), PF_FOUR(8), PF_FOUR(12)
#define PF_NAMES_32                            \
  PF_NAMES_16                                  \
  ", %16, %17, %18, %19, %20, %21, %22, %23, " \
  "%24, %25, %26, %27, %28, %29, %30, %31"
#define PF_SUMS_32 \
  PF_SUMS_16, PF_FOUR(16), PF_FOUR(20), PF_FOUR(24), PF_FOUR(28)
#define PF_NAMES_48                            \
  PF_NAMES_32                                  \
  ", %32, %33, %34, %35, %36, %37, %38, %39, " \
  "%40, %41, %42, %43, %44, %45, %46, %47"
#define PF_SUMS_48 \
  PF_SUMS_32, PF_FOUR(32), PF_FOUR(36), PF_FOUR(40), PF_FOUR(44)
#define PF_NAMES_64                            \
  PF_NAMES_48                                  \
  ", %48, %49, %50, %51, %52, %53, %54, %55, " \
  "%56, %57, %58, %59, %60, %61, %62, %63"
#define PF_SUMS_64 \
  PF_SUMS_48, PF_FOUR(48), PF_FOUR(52), PF_FOUR(56), PF_FOUR(60)
#define PF_NAMES_80                            \
  PF_NAMES_64                                  \
  ", %64, %65, %66, %67, %68, %69, %70, %71, " \
  "%72, %73, %74, %75, %76, %77, %78, %79"
#define PF_SUMS_80 \
  PF_SUMS_64, PF_FOUR(64), PF_FOUR(68), PF_FOUR(72), PF_FOUR(76)
#define PF_NAMES_96                          \
  PF_NAMES_80                                \
  ", %80, %81, %82, %83, %84, %85, %86, %87" \
  ", %88, %89, %90, %91, %92, %93, %94, %95"
#define PF_SUMS_96 \
  PF_SUMS_80, PF_FOUR(80), PF_FOUR(84), PF_FOUR(88), PF_FOUR(92)

#define PF_WGMMA_OF(form, sums, inputs)                                  \
  asm volatile("wgmma.mma_async.sync.aligned." form " {" PF_NAMES_##sums \
               "}, " inputs ";"                                          \
               : PF_SUMS_##sums                                          \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b),     \
                 "n"(kTransposedB ? 1 : 0));

#define PF_WGMMA(shape, sums, inputs, transposed)                   \
  if constexpr (std::is_same_v<T, Half>) {                          \
    PF_WGMMA_OF(shape "k16.f32.f16.f16", sums,                      \
                inputs ", 1, 1, 1, " transposed)                    \
  } else if constexpr (std::is_same_v<T, BFloat16>) {               \
    PF_WGMMA_OF(shape "k16.f32.bf16.bf16", sums,                    \
                inputs ", 1, 1, 1, " transposed)                    \
  } else {                                                          \
    PF_WGMMA_OF(shape "k8.f32.tf32.tf32", sums, inputs ", 1, 1, 1") \
  }

template <typename T, bool kTransposedB, int kSums>
__device__ __forceinline__ void WarpgroupMma(float (&d)[kSums],
                                             const uint32_t (&a)[4],
                                             uint64_t b) {
  static_assert(kSums % 16 == 0 && kSums <= 80);
  static_assert(sizeof(T) == 2 || !kTransposedB);
  if constexpr (kSums == 16) {
    PF_WGMMA("m64n32", 16, "{%16, %17, %18, %19}, %20", "%21")
  } else if constexpr (kSums == 32) {
    PF_WGMMA("m64n64", 32, "{%32, %33, %34, %35}, %36", "%37")
  } else if constexpr (kSums == 48) {
    PF_WGMMA("m64n96", 48, "{%48, %49, %50, %51}, %52", "%53")
  } else if constexpr (kSums == 64) {
    PF_WGMMA("m64n128", 64, "{%64, %65, %66, %67}, %68", "%69")
  } else if constexpr (kSums == 80) {
    PF_WGMMA("m64n160", 80, "{%80, %81, %82, %83}, %84", "%85")
  }
}

#define PF_SHARED_WGMMA_OF(form, sums, inputs)                           \
  asm volatile("wgmma.mma_async.sync.aligned." form " {" PF_NAMES_##sums \
               "}, " inputs ";"                                          \
               : PF_SUMS_##sums                                          \
               : "l"(a), "l"(b), "n"(kTransposedA ? 1 : 0),              \
                 "n"(kTransposedB ? 1 : 0));

#define PF_SHARED_WGMMA(shape, sums, inputs)                    \
  if constexpr (std::is_same_v<T, Half>) {                      \
    PF_SHARED_WGMMA_OF(shape "k16.f32.f16.f16", sums, inputs)   \
  } else {                                                      \
    PF_SHARED_WGMMA_OF(shape "k16.f32.bf16.bf16", sums, inputs) \
  }

template <typename T, bool kTransposedA, bool kTransposedB, int kSums>
__device__ __forceinline__ void WarpgroupMma(float (&d)[kSums], uint64_t a,
                                             uint64_t b) {
  static_assert(sizeof(T) == 2);
  if constexpr (kSums == 16) {
    PF_SHARED_WGMMA("m64n32", 16, "%16, %17, 1, 1, 1, %18, %19")
  } else if constexpr (kSums == 32) {
    PF_SHARED_WGMMA("m64n64", 32, "%32, %33, 1, 1, 1, %34, %35")
  } else if constexpr (kSums == 48) {
    PF_SHARED_WGMMA("m64n96", 48, "%48, %49, 1, 1, 1, %50, %51")
  } else if constexpr (kSums == 64) {
    PF_SHARED_WGMMA("m64n128", 64, "%64, %65, 1, 1, 1, %66, %67")
  } else {
    static_assert(kSums == 96);
    PF_SHARED_WGMMA("m64n192", 96, "%96, %97, 1, 1, 1, %98, %99")
  }
}

__device__ inline void BeginProducts() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void CommitProducts() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kPending>
__device__ __forceinline__ void WaitForProducts() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

#define PF_STORE_IF(form, ...)                                                 \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global" form "; }" \
               :                                                               \
               : "r"(static_cast<int>(wanted)), "l"(to), __VA_ARGS__)

template <int kCount>
__device__ __forceinline__ void StoreWordsIf(bool wanted, void* to,
                                             const uint32_t (&w)[kCount]) {
  if constexpr (kCount == 1) {
    PF_STORE_IF(".b32 [%1], %2", "r"(w[0]));
  } else if constexpr (kCount == 2) {
    PF_STORE_IF(".v2.b32 [%1], {%2, %3}", "r"(w[0]), "r"(w[1]));
  } else {
    PF_STORE_IF(".v4.b32 [%1], {%2, %3, %4, %5}", "r"(w[0]), "r"(w[1]),
                "r"(w[2]), "r"(w[3]));
  }
}

#undef PF_STORE_IF

__device__ inline void StoreSharedIf(bool wanted, uint32_t to,
                                     const uint32_t (&w)[4]) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; "
      "@p st.shared.v4.b32 [%1], {%2, %3, %4, %5}; }"
      :
      : "r"(static_cast<int>(wanted)), "r"(to), "r"(w[0]), "r"(w[1]), "r"(w[2]),
        "r"(w[3])
      : "memory");
}

template <int kCount>
__device__ __forceinline__ void StoreMatrices(uint32_t row,
                                              const uint32_t (&m)[kCount]) {
  if constexpr (kCount == 2) {
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};"
                 :
                 : "r"(row), "r"(m[0]), "r"(m[1])
                 : "memory");
  } else {
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
        :
        : "r"(row), "r"(m[0]), "r"(m[1]), "r"(m[2]), "r"(m[3])
        : "memory");
  }
}

__device__ inline void StoreTransposedMatrices(uint32_t row,
                                               const uint32_t (&m)[4]) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
      :
      : "r"(row), "r"(m[0]), "r"(m[1]), "r"(m[2]), "r"(m[3])
      : "memory");
}

__device__ inline uint32_t RoundToEvenTf32(float value) {
  uint32_t result;
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(result) : "f"(value));
  return result;
}

__device__ inline void Pin(float& value) {
  asm volatile("" : "+f"(value)::"memory");
}

__device__ inline void Pin(uint32_t& value) {
  asm volatile("" : "+r"(value)::"memory");
}

#endif  // __CUDACC__

}  // namespace portafilter

#ifndef __CUDACC__
#include <emulated_hopper.h>
#endif

#endif  // PORTAFILTER_CORE_CUDA_HOPPER_H_
