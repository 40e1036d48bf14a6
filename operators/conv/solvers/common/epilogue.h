// Finishes the sums of a data pass: bias, residual, activation and store. Every
// kernel goes through this, and only says where its sums lie.
//
// It says so with a "location", whose two functions move N values at the same
// places of any tensor that is shaped like the output:
//   void Load(const T* tensor, Real (&values)[N]) const;
//   void Store(const Real (&values)[N], T* tensor) const;
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_EPILOGUE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_EPILOGUE_H_

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "operators/conv/problem.h"
#include "operators/conv/solvers/common/packed.h"
#include "operators/conv/solvers/common/quick_activation.h"

namespace portafilter {

// Neighbouring values, which one aligned access moves.
struct VectorAt {
  template <typename T, typename Real, int N>
  __device__ __forceinline__ void Load(const T* tensor,
                                       Real (&values)[N]) const {
    const auto packed = Packed<T, N>::Load(tensor + index);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = packed[i];
  }

  template <typename T, typename Real, int N>
  __device__ __forceinline__ void Store(const Real (&values)[N],
                                        T* tensor) const {
    Packed<T, N> packed;
#pragma unroll
    for (int i = 0; i < N; ++i) packed[i] = T(values[i]);
    packed.Store(tensor + index);
  }

  int64_t index;
};

// Values that lie `step` apart. Value i exists if i * pitch < limit.
struct SpacedAt {
  template <typename T, typename Real, int N>
  __device__ __forceinline__ void Load(const T* tensor,
                                       Real (&values)[N]) const {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      values[i] = i * pitch < limit ? tensor[index + i * step] : T{};
    }
  }

  template <typename T, typename Real, int N>
  __device__ __forceinline__ void Store(const Real (&values)[N],
                                        T* tensor) const {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i * pitch < limit) tensor[index + i * step] = T(values[i]);
    }
  }

  int64_t index, step;
  int limit;
  int pitch = 1;
};

// Or an unrolled epilogue would hold dozens of copies of exp().
template <typename Real>
__device__ __noinline__ Real ActivateOutOfLine(Activation activation,
                                               Real value) {
  return Activate(activation, value);
}

template <int N>
struct FloatValues {
  float values[N];
};

template <int N>
__device__ __noinline__ FloatValues<N> ActivateQuicklyOutOfLine(
    Activation activation, FloatValues<N> all) {
  ActivateQuickly(activation, all.values);
  return all;
}

// T is the problem's type. A softmax is left to NormalizeOutput.
class Epilogue {
 public:
  // It does nothing, and has no output.
  Epilogue() = default;
  // It only stores.
  explicit Epilogue(void* out) : out_(out) {}
  Epilogue(const ConvProblem& problem, const ConvBuffers& buffers)
      : bias_(problem.bias ? buffers.bias : nullptr),
        residual_(problem.residual ? buffers.residual : nullptr),
        out_(problem.has_data_pass() ? buffers.out : nullptr),
        activation_(problem.activation) {}

  // Sums start from the bias, or get it from these before Finish.
  __device__ __forceinline__ bool has_bias() const { return bias_ != nullptr; }
  template <typename T>
  __device__ __forceinline__ Accumulator<T> Bias(int64_t channel) const {
    return has_bias() ? static_cast<const T*>(bias_)[channel] : T{};
  }
  // Of N channels from a multiple of N on.
  template <typename T, int N>
  __device__ __forceinline__ Packed<T, N> Biases(int64_t channel) const {
    if (!has_bias()) return {};
    return Packed<T, N>::Load(static_cast<const T*>(bias_) + channel);
  }

  template <typename T, typename Real, int N, typename Location>
  __device__ __forceinline__ void Finish(Real (&sums)[N],
                                         const Location& location) const {
    if (residual_ != nullptr) {
      Real addends[N];
      location.Load(residual<T>(), addends);
#pragma unroll
      for (int i = 0; i < N; ++i) sums[i] += addends[i];
    }
    ActivateAll<T>(sums);
    location.Store(sums, out<T>());
  }

  // The rest is for a kernel that has a quicker way where there is little to
  // do, or that takes the parts of Finish at different times.
  __device__ __forceinline__ bool only_stores() const {
    return residual_ == nullptr && activation_ == Activation::kIdentity;
  }
  __device__ __forceinline__ bool only_clamps() const {
    return residual_ == nullptr && IsClamp(activation_);
  }
  // Null if there is none.
  template <typename T>
  __device__ __forceinline__ const T* residual() const {
    return static_cast<const T*>(residual_);
  }
  template <typename T>
  __device__ __forceinline__ T* out() const {
    return static_cast<T*>(out_);
  }

  // One branch serves all N values.
  template <typename T, typename Real, int N>
  __device__ __forceinline__ void ActivateAll(Real (&values)[N]) const {
    if constexpr (N == 1) {
      // A call would cost the caller's other sums their registers.
      values[0] = Activate(activation_, values[0]);
    } else if (IsClamp(activation_)) {
      Clamp(values);
    } else if constexpr (sizeof(T) == 2 && std::is_same_v<Real, float>) {
      FloatValues<N> all;
      memcpy(all.values, values, sizeof(values));
      all = ActivateQuicklyOutOfLine(activation_, all);
      memcpy(values, all.values, sizeof(values));
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        values[i] = ActivateOutOfLine(activation_, values[i]);
      }
    }
  }

  // For an activation that is a clamp, and an array of any rank.
  template <typename Array>
  __device__ __forceinline__ void Clamp(Array& values) const {
    if (activation_ != Activation::kIdentity) RectifyAll(values);
  }

 private:
  template <typename Item, int N>
  __device__ __forceinline__ void RectifyAll(Item (&items)[N]) const {
#pragma unroll
    for (Item& item : items) {
      if constexpr (std::is_array_v<Item>) {
        RectifyAll(item);
      } else {
        item = Rectify(activation_, item);
      }
    }
  }

  const void* bias_ = nullptr;
  const void* residual_ = nullptr;
  void* out_ = nullptr;
  Activation activation_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_EPILOGUE_H_
