// The two 16-bit float types, for storage on either device. Arithmetic is done
// on their Accumulator type. Conversions round to nearest even and keep NaN.
#ifndef PORTAFILTER_CORE_FLOAT16_H_
#define PORTAFILTER_CORE_FLOAT16_H_

#include <bit>
#include <cstdint>
#include <type_traits>

#include "core/host_device.h"

namespace portafilter {

struct Half {
  Half() = default;

  PF_HOST_DEVICE explicit Half(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7fffffffU;
    uint32_t result = 0;
    if (magnitude > 0x7f800000U) {
      result = 0x7e00;
    } else if (magnitude >= 0x47800000U) {  // 2^16 and up overflow.
      result = 0x7c00;
    } else if (magnitude < 0x38800000U) {
      // Subnormal. Floats near 0.5 are 2^-24 apart too, so the sum rounds it.
      result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) -
               std::bit_cast<uint32_t>(0.5F);
    } else {
      const uint32_t odd = (magnitude >> 13) & 1;
      result = (magnitude - (112U << 23) + 0xfff + odd) >> 13;
    }
    bits = static_cast<uint16_t>(result | ((word >> 16) & 0x8000));
#endif
  }

  // NOLINTNEXTLINE(google-explicit-constructor): widening loses nothing.
  PF_HOST_DEVICE operator float() const {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t sign = (bits & 0x8000U) << 16;
    const uint32_t shifted = (bits & 0x7fffU) << 13;
    if ((bits & 0x7c00) == 0x7c00) {
      return std::bit_cast<float>(sign | shifted | 0x7f800000U);
    }
    return std::bit_cast<float>(sign | shifted) * 0x1p112F;
#endif
  }

  uint16_t bits;
};

struct BFloat16 {
  BFloat16() = default;

  PF_HOST_DEVICE explicit BFloat16(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto word = std::bit_cast<uint32_t>(value);
    const bool is_nan = (word & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<uint16_t>(
        is_nan ? 0x7fff : (word + 0x7fff + ((word >> 16) & 1)) >> 16);
#endif
  }

  // NOLINTNEXTLINE(google-explicit-constructor): widening loses nothing.
  PF_HOST_DEVICE operator float() const {
#ifdef __CUDA_ARCH__
    return __uint_as_float(static_cast<uint32_t>(bits) << 16);
#else
    return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
#endif
  }

  uint16_t bits;
};

// The type in which values of the float type T are summed.
template <typename T>
using Accumulator =
    std::conditional_t<std::is_same_v<T, double>, double, float>;

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_FLOAT16_H_
