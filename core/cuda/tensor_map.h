// Hopper's tensor memory accelerator (TMA), which copies a box of a tensor to
// or from shared memory. As hopper.h, it is only declared without nvcc.
#ifndef PORTAFILTER_CORE_CUDA_TENSOR_MAP_H_
#define PORTAFILTER_CORE_CUDA_TENSOR_MAP_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "core/cuda/check.h"
#include "core/cuda/hopper.h"
#include "core/status.h"

#ifdef __CUDACC__
#include <cuda.h>
#endif

namespace portafilter {

// Of a dense tensor of 16-bit values with five axes, the innermost first.
struct BoxShape {
  static constexpr int kMostExtent = 256;
  static constexpr int kMostStride = 8;

  // With no strides.
  static BoxShape Dense(const std::array<int, 5>& sizes,
                        const std::array<int, 5>& extents) {
    BoxShape shape;
    std::ranges::copy(sizes, shape.sizes.begin());
    std::ranges::copy(extents, shape.extents.begin());
    shape.strides.fill(1);
    return shape;
  }

  std::array<uint64_t, 5> sizes;
  // In the tensor, with what the strides pass over. The first is 64 or 128
  // bytes, and is a row of shared memory that SwizzledRows describes.
  std::array<uint32_t, 5> extents;
  std::array<uint32_t, 5> strides;
};

// A kernel must take it within a __grid_constant__ parameter.
struct alignas(64) TensorMap {
  std::array<uint64_t, 16> opaque;
};

// `data`, and a run of the first axis, are aligned to 16 bytes.
inline Status EncodeTensorMap(const void* data, const BoxShape& shape,
                              TensorMap& map);

// Has it ready for the first copy.
__device__ inline void PrefetchTensorMap(const TensorMap& map);

// Starts copying the box with that corner, which has that many bytes. What lies
// outside the tensor arrives as zeros. The barrier serves as for CopyBulk.
__device__ inline void CopyBox(uint32_t to, const TensorMap& map,
                               const int (&corner)[5], int bytes,
                               uint32_t barrier);

// Starts the reverse, which leaves out what lies outside the tensor. The corner
// must not lie before it.
__device__ inline void StoreBox(uint32_t from, const TensorMap& map,
                                const int (&corner)[5]);

// Waits until this thread's calls of StoreBox have read their shared memory,
// but for the last kPending.
template <int kPending>
__device__ __forceinline__ void WaitForStores();

#ifdef __CUDACC__

inline Status EncodeTensorMap(const void* data, const BoxShape& shape,
                              TensorMap& map) {
  static const auto* const encoder =
      new StatusOr<void*>([]() -> StatusOr<void*> {
        constexpr unsigned kSinceCuda = 12000;
        void* function = nullptr;
        PF_RETURN_IF_ERROR(PF_CUDA(cudaGetDriverEntryPointByVersion,
                                   "cuTensorMapEncodeTiled", &function,
                                   kSinceCuda, cudaEnableDefault, nullptr));
        if (function == nullptr) return Unsupported("the driver has no TMA");
        return function;
      }());
  PF_RETURN_IF_ERROR(encoder->status());
  std::array<uint64_t, 4> pitches;
  uint64_t pitch = sizeof(uint16_t);
  for (int i = 0; i < 4; ++i) pitches[i] = pitch *= shape.sizes[i];
  CUtensorMap encoded;
  const CUresult result = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(
      **encoder)(
      &encoded, CU_TENSOR_MAP_DATA_TYPE_UINT16, 5, const_cast<void*>(data),
      shape.sizes.data(), pitches.data(), shape.extents.data(),
      shape.strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
      shape.extents[0] == 64 ? CU_TENSOR_MAP_SWIZZLE_128B
                             : CU_TENSOR_MAP_SWIZZLE_64B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) {
    return InternalError("cuTensorMapEncodeTiled failed with error ",
                         static_cast<int>(result));
  }
  std::memcpy(&map, &encoded, sizeof(map));
  return OkStatus();
}

__device__ inline void CopyBox(uint32_t to, const TensorMap& map,
                               const int (&corner)[5], int bytes,
                               uint32_t barrier) {
  asm volatile(
      "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%3], %2; "
      "cp.async.bulk.tensor.5d.shared::cluster.global.tile"
      ".mbarrier::complete_tx::bytes [%0], [%1, {%4, %5, %6, %7, %8}], [%3];"
      :
      : "r"(to), "l"(&map), "r"(bytes), "r"(barrier), "r"(corner[0]),
        "r"(corner[1]), "r"(corner[2]), "r"(corner[3]), "r"(corner[4])
      : "memory");
}

__device__ inline void StoreBox(uint32_t from, const TensorMap& map,
                                const int (&corner)[5]) {
  asm volatile(
      "cp.async.bulk.tensor.5d.global.shared::cta.tile.bulk_group "
      "[%1, {%2, %3, %4, %5, %6}], [%0]; cp.async.bulk.commit_group;"
      :
      : "r"(from), "l"(&map), "r"(corner[0]), "r"(corner[1]), "r"(corner[2]),
        "r"(corner[3]), "r"(corner[4])
      : "memory");
}

template <int kPending>
__device__ __forceinline__ void WaitForStores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

__device__ inline void PrefetchTensorMap(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

#endif  // __CUDACC__

}  // namespace portafilter

#ifndef __CUDACC__
#include <emulated_tensor_map.h>
#endif

#endif  // PORTAFILTER_CORE_CUDA_TENSOR_MAP_H_
