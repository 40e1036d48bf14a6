// Softmax and its logarithm, over the rows of a matrix.
#ifndef PORTAFILTER_OPERATORS_ACTIVATION_SOFTMAX_JOBS_H_
#define PORTAFILTER_OPERATORS_ACTIVATION_SOFTMAX_JOBS_H_

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/data_type.h"
#include "operators/common/job.h"
#include "operators/common/long_sum.h"

namespace portafilter {

// A thread writes only the elements that it reads, so both work in place.

template <typename T>
struct SoftmaxBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t row, const Team& team) const {
    using V = Accumulator<T>;
    const int64_t begin = row * width + team.first();
    const int64_t end = (row + 1) * width;
    V peak = -std::numeric_limits<V>::infinity();
    for (int64_t i = begin; i < end; i += team.step()) {
      peak = Larger()(peak, static_cast<V>(x[i]));
    }
    peak = team.Combine(peak, Larger());
    V sum = SumTerms<T>(begin, end, team.step(), [&](int64_t i) {
      return std::exp(static_cast<V>(x[i]) - peak);
    });
    sum = team.Combine(sum, Plus());
    const V log_sum = std::log(sum);
    for (int64_t i = begin; i < end; i += team.step()) {
      const V shifted = static_cast<V>(x[i]) - peak;
      y[i] = static_cast<T>(logarithm ? shifted - log_sum
                                      : std::exp(shifted) / sum);
    }
  }

  bool logarithm;
  int64_t width;
  const T* x;
  T* y;
};

template <typename T>
struct SoftmaxGradientBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t row, const Team& team) const {
    using V = Accumulator<T>;
    const int64_t begin = row * width + team.first();
    const int64_t end = (row + 1) * width;
    V sum = SumTerms<T>(begin, end, team.step(), [&](int64_t i) {
      const V slope = dy[i];
      return logarithm ? slope : slope * y[i];
    });
    sum = team.Combine(sum, Plus());
    for (int64_t i = begin; i < end; i += team.step()) {
      const V value = y[i];
      const V slope = dy[i];
      dx[i] = static_cast<T>(logarithm ? slope - std::exp(value) * sum
                                       : value * (slope - sum));
    }
  }

  bool logarithm;
  int64_t width;
  const T* y;
  const T* dy;
  T* dx;
};

// From X to Y; or, given `dy`, from Y to dX.
struct SoftmaxJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    if (width == 0) return OkStatus();
    return DispatchFloat(type, [&]<typename T>(T) {
      const auto* in = static_cast<const T*>(input);
      auto* out = static_cast<T*>(output);
      if (dy == nullptr) {
        return backend.ForEachByTeam({rows, width},
                                     SoftmaxBody<T>{logarithm, width, in, out});
      }
      return backend.ForEachByTeam(
          {rows, width},
          SoftmaxGradientBody<T>{logarithm, width, in,
                                 static_cast<const T*>(dy), out});
    });
  }

  bool logarithm;
  DataType type;
  int64_t rows;
  int64_t width;
  const void* input;
  const void* dy;
  void* output;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ACTIVATION_SOFTMAX_JOBS_H_
