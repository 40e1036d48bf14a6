// How kernels finish their sums: the activation of a data pass, and the scale
// and accumulation of a parameter's gradient.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_RESULTS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_RESULTS_H_

#include <cuda_runtime.h>

#include <cstdint>

#include "core/device.h"
#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter {

// Out of line, or an unrolled epilogue would hold dozens of copies of exp().
template <typename Real>
__device__ __noinline__ Real ActivateOutOfLine(Activation activation,
                                               Real value) {
  return Activate(activation, value);
}

// For a pointwise activation. One branch serves all N values.
template <typename Real, int N>
__device__ __forceinline__ void ActivateAll(Activation activation,
                                            Real (&values)[N]) {
  if (activation == Activation::kIdentity) return;
  if (IsClamp(activation)) {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = Rectify(activation, values[i]);
    return;
  }
#pragma unroll
  for (int i = 0; i < N; ++i) {
    values[i] = ActivateOutOfLine(activation, values[i]);
  }
}

// Stores a parameter's gradient as the problem asks.
struct Blend {
  explicit Blend(const ConvProblem& problem)
      : scale(problem.scale), accumulate(problem.accumulate) {}

  template <typename T>
  __device__ __forceinline__ void Store(Accumulator<T> sum, T* to) const {
    sum *= scale;
    if (accumulate) sum += *to;
    *to = T(sum);
  }

  float scale;
  bool accumulate;
};

// Adds up partial sums in a fixed order, and blends them into the `count`
// values of `gradient`. Part p of value i is partials[p * part_stride + i], of
// the Accumulator of the problem's type.
Status ReducePartials(const ConvProblem& problem, const void* partials,
                      int64_t parts, int64_t part_stride, int64_t count,
                      void* gradient, Stream stream);

// Applies the problem's softmax or logsoftmax to `out`, if it has one.
Status NormalizeOutput(const ConvProblem& problem, void* out, Stream stream);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_RESULTS_H_
