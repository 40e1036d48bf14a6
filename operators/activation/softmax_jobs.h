// Softmax and its logarithm, over the rows of a matrix.
#ifndef PORTAFILTER_OPERATORS_ACTIVATION_SOFTMAX_JOBS_H_
#define PORTAFILTER_OPERATORS_ACTIVATION_SOFTMAX_JOBS_H_

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/data_type.h"
#include "operators/common/indexing.h"
#include "operators/common/job.h"
#include "operators/common/long_sum.h"

namespace portafilter {

struct SoftmaxRows {
  PF_HOST_DEVICE int64_t StartOf(int64_t row) const {
    const int64_t inner = spacing.Peel(row);
    return row * width * spacing.value() + inner;
  }

  int64_t count;
  int64_t width;
  WideDivisor spacing;  // Of a row's elements.
};

// A thread writes only the elements that it reads, so both work in place.

template <typename T>
struct SoftmaxBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t row, const Team& team) const {
    using V = Accumulator<T>;
    const int64_t begin = team.first();
    const int64_t end = rows.width;
    const int64_t spacing = rows.spacing.value();
    const T* in = x + rows.StartOf(row);
    T* out = y + rows.StartOf(row);
    V peak = -std::numeric_limits<V>::infinity();
    for (int64_t i = begin; i < end; i += team.step()) {
      peak = Larger()(peak, static_cast<V>(in[i * spacing]));
    }
    peak = team.Combine(peak, Larger());
    const auto sum_of = [&](const auto& term) {
      return team.Combine(
          SumTerms<T>(begin, end, team.step(),
                      [&](int64_t i) {
                        return term(static_cast<V>(in[i * spacing]) - peak);
                      }),
          Plus());
    };
    // The logarithm sums the peaks apart, as their 1 would swamp a tiny rest.
    const V sum = sum_of(
        [&](V at) { return logarithm && at == 0 ? V(0) : std::exp(at); });
    const V log_sum =
        logarithm
            ? std::log1p(sum_of([](V at) { return V(at == 0); }) - 1 + sum)
            : V(0);
    for (int64_t i = begin; i < end; i += team.step()) {
      const V shifted = static_cast<V>(in[i * spacing]) - peak;
      const V result = logarithm ? shifted - log_sum : std::exp(shifted) / sum;
      out[i * spacing] =
          static_cast<T>(zeroes_nan && std::isnan(result) ? V(0) : result);
    }
  }

  bool logarithm;
  bool zeroes_nan;
  SoftmaxRows rows;
  const T* x;
  T* y;
};

template <typename T>
struct SoftmaxGradientBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t row, const Team& team) const {
    using V = Accumulator<T>;
    const int64_t begin = team.first();
    const int64_t end = rows.width;
    const int64_t spacing = rows.spacing.value();
    const T* in = y + rows.StartOf(row);
    const T* slopes = dy + rows.StartOf(row);
    T* out = dx + rows.StartOf(row);
    V sum = SumTerms<T>(begin, end, team.step(), [&](int64_t i) {
      const V slope = slopes[i * spacing];
      return logarithm ? slope : slope * in[i * spacing];
    });
    sum = team.Combine(sum, Plus());
    for (int64_t i = begin; i < end; i += team.step()) {
      const V value = in[i * spacing];
      const V slope = slopes[i * spacing];
      out[i * spacing] = static_cast<T>(
          logarithm ? slope - std::exp(value) * sum : value * (slope - sum));
    }
  }

  bool logarithm;
  SoftmaxRows rows;
  const T* y;
  const T* dy;
  T* dx;
};

// From X to Y; or, given `dy`, from Y to dX.
struct SoftmaxJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    if (rows.width == 0) return OkStatus();
    const TeamWork work = {rows.count, rows.width, rows.spacing.value() == 1};
    return DispatchFloat(type, [&]<typename T>(T) {
      const auto* in = static_cast<const T*>(input);
      auto* out = static_cast<T*>(output);
      if (dy == nullptr) {
        return backend.ForEachByTeam(
            work, SoftmaxBody<T>{logarithm, zeroes_nan, rows, in, out});
      }
      return backend.ForEachByTeam(
          work, SoftmaxGradientBody<T>{logarithm, rows, in,
                                       static_cast<const T*>(dy), out});
    });
  }

  bool logarithm;
  DataType type;
  SoftmaxRows rows;
  const void* input;
  const void* dy;
  void* output;
  bool zeroes_nan = false;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ACTIVATION_SOFTMAX_JOBS_H_
