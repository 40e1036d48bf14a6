// How kernels finish a parameter's gradient, and a softmax.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_RESULTS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_RESULTS_H_

#include <cuda_runtime.h>

#include <cstdint>

#include "core/device.h"
#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter {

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

// Where such parts lie.
struct Partials {
  const void* values;
  int64_t parts;
  int64_t part_stride;
};

// The same in one launch for dW, and for db if the problem has one.
Status ReduceGradients(const ConvProblem& problem, const Partials& filter,
                       const Partials& bias, const ConvBuffers& buffers,
                       Stream stream);

// Applies the problem's softmax or logsoftmax to `out`, if it has one.
Status NormalizeOutput(const ConvProblem& problem, void* out, Stream stream);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_RESULTS_H_
