// Wide loads and stores.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_PACKED_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_PACKED_H_

#include <cuda_runtime.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace portafilter {

// How many values of T the widest access moves.
template <typename T>
inline constexpr int kPerVector = 16 / sizeof(T);

// N values that move in one instruction: 2, 4, 8 or 16 bytes.
template <typename T, int N>
struct alignas(N * sizeof(T)) Packed {
  // The compiler splits a copy of a struct of narrow values, but not of these.
  using Bits = std::conditional_t<
      N * sizeof(T) == 16, uint4,
      std::conditional_t<
          N * sizeof(T) == 8, uint2,
          std::conditional_t<N * sizeof(T) == 4, uint32_t, uint16_t>>>;

  // `from` and `to` must be aligned to the whole size.
  static __device__ __forceinline__ Packed Load(const T* from) {
    const Bits bits = *reinterpret_cast<const Bits*>(from);
    Packed packed;
    memcpy(static_cast<void*>(&packed), &bits, sizeof(bits));
    return packed;
  }
  __device__ __forceinline__ void Store(T* to) const {
    Bits bits;
    memcpy(&bits, this, sizeof(bits));
    *reinterpret_cast<Bits*>(to) = bits;
  }

  __device__ __forceinline__ T& operator[](int i) { return values[i]; }
  __device__ __forceinline__ const T& operator[](int i) const {
    return values[i];
  }

  T values[N];
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_PACKED_H_
