// Activations for results that are then rounded to 16 bits. They use the GPU's
// approximate instructions, and are within 2^-21 (1 + |y|) of activation.h's.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_QUICK_ACTIVATION_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_QUICK_ACTIVATION_H_

#include <cuda_runtime.h>

#include <cmath>
#include <numbers>
#include <type_traits>

#include "operators/conv/activation.h"

namespace portafilter {
namespace quick {

#ifdef __CUDACC__
__device__ __forceinline__ float Exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ __forceinline__ float Reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ __forceinline__ float Sine(float x) { return __sinf(x); }
// Only its first 11 bits are promised.
__device__ __forceinline__ float RoughTanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
// Keeps NaN.
__device__ __forceinline__ float PositivePart(float x) {
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
}
#else
inline float Exp2(float x) { return std::exp2(x); }
inline float Reciprocal(float x) { return 1 / x; }
inline float Sine(float x) { return std::sin(x); }
inline float RoughTanh(float x) { return std::tanh(x); }
inline float PositivePart(float x) { return x < 0 ? 0 : x; }
#endif

inline constexpr float kLog2E = std::numbers::log2e_v<float>;

// Of x / kLog2E.
__device__ __forceinline__ float Logistic2(float x) {
  return Reciprocal(1 + Exp2(-x));
}

__device__ __forceinline__ float Tanh(float x) {
  // Near zero the difference would lose most digits.
  return std::abs(x) < 0.03F ? x - x * x * x * (1.0F / 3)
                             : 2 * Logistic2(2 * kLog2E * x) - 1;
}

// The polynomial is a minimax fit to the base-2 logarithm of the normal
// distribution's tail, weighted by its share of the result.
__device__ __forceinline__ float Gelu(float x) {
  const float size = std::fmin(std::abs(x), 6.0F);
  float log_tail = 2.97127408e-05F;
  log_tail = log_tail * size - 0.000738736882F;
  log_tail = log_tail * size + 0.00797691941F;
  log_tail = log_tail * size - 0.0532444306F;
  log_tail = log_tail * size - 0.458902925F;
  log_tail = log_tail * size - 1.15115571F;
  log_tail = log_tail * size - 0.999998212F;
  return PositivePart(x) - size * Exp2(log_tail);
}

template <typename Item, int N, typename Function>
__device__ __forceinline__ void MapAll(Item (&items)[N],
                                       const Function& function) {
#pragma unroll
  for (Item& item : items) {
    if constexpr (std::is_array_v<Item>) {
      MapAll(item, function);
    } else {
      item = function(item);
    }
  }
}

}  // namespace quick

// For an array of floats of any rank. One branch serves them all.
template <typename Array>
__device__ __forceinline__ void ActivateQuickly(Activation activation,
                                                Array& values) {
  using quick::kLog2E;
  using quick::Logistic2;
  using quick::MapAll;
  const Activation::Kind kind = activation.kind;
  if (kind == Activation::kIdentity) return;
  if (kind == Activation::kRelu) {
    MapAll(values, [](float x) { return quick::PositivePart(x); });
  } else if (kind == Activation::kSilu) {
    MapAll(values, [](float x) { return x * Logistic2(kLog2E * x); });
  } else if (kind == Activation::kLeakyRelu) {
    MapAll(values, [&](float x) { return x < 0 ? activation.alpha * x : x; });
  } else if (kind == Activation::kGelu) {
    MapAll(values, [](float x) { return quick::Gelu(x); });
  } else if (kind == Activation::kRelu6) {
    MapAll(values, [](float x) { return Rectify(Activation::kRelu6, x); });
  } else if (kind == Activation::kHardSwish) {
    MapAll(values, [](float x) {
      return x * std::fmin(std::fmax((x + 3) * (1.0F / 6), 0.0F), 1.0F);
    });
  } else if (kind == Activation::kSigmoid) {
    MapAll(values, [](float x) { return Logistic2(kLog2E * x); });
  } else if (kind == Activation::kTanh) {
    MapAll(values, [](float x) { return quick::Tanh(x); });
  } else if (kind == Activation::kGeluTanh) {
    constexpr auto kLinear = static_cast<float>(kGeluLinear * kLog2E);
    constexpr auto kCubic = static_cast<float>(kGeluCubic * kLog2E);
    MapAll(values, [](float x) {
      return x * Logistic2(x * (kLinear + kCubic * x * x));
    });
  }
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_QUICK_ACTIVATION_H_
