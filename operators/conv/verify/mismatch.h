#ifndef PORTAFILTER_OPERATORS_CONV_VERIFY_MISMATCH_H_
#define PORTAFILTER_OPERATORS_CONV_VERIFY_MISMATCH_H_

#include <cuda_runtime.h>

#include <cstdint>

#include "operators/conv/problem.h"

namespace portafilter::exact {

// One of the wrong values, if there are any. It starts as zeros.
struct Mismatch {
  static constexpr int64_t kBetweenElements = -1;

  __device__ void Report(ConvTensor where, int64_t at, double is,
                         double should) {
    if (found != 0 || atomicAdd(&found, 1) != 0) return;
    tensor = where;
    index = at;
    actual = is;
    expected = should;
  }

  int found;
  ConvTensor tensor;
  int64_t index;
  double actual, expected;
};

}  // namespace portafilter::exact

#endif  // PORTAFILTER_OPERATORS_CONV_VERIFY_MISMATCH_H_
