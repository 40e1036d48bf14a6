// Local response normalization across channels.
#ifndef PORTAFILTER_OPERATORS_NORMALIZATION_LRN_JOBS_H_
#define PORTAFILTER_OPERATORS_NORMALIZATION_LRN_JOBS_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/data_type.h"
#include "operators/common/long_sum.h"
#include "operators/normalization/channel_layout.h"

namespace portafilter {

struct LrnWindow {
  // Adds up term(offset) over the channels around the element at `offset`.
  template <typename Sum, typename Term>
  PF_HOST_DEVICE Sum SumAround(int64_t offset, const Term& term) const {
    const int64_t before = layout.ChannelAt(offset);
    const int64_t after = layout.channels - 1 - before;
    const int64_t first = before < reach ? -before : -reach;
    const int64_t last = after < reach ? after : reach;
    return SumTermsIn<Sum>(first, last + 1, 1, [&](int64_t i) {
      return term(offset + i * layout.inner.value());
    });
  }

  template <typename Sum, typename T>
  PF_HOST_DEVICE Accumulator<T> ScaleAt(const T* x, int64_t offset) const {
    using V = Accumulator<T>;
    const auto squares = static_cast<V>(SumAround<Sum>(offset, [x](int64_t at) {
      const V value = x[at];
      return value * value;
    }));
    return static_cast<V>(bias) + static_cast<V>(alpha_per_channel) * squares;
  }

  // Calls `body` with zeros of the elements' type and of the sums'.
  template <typename Body>
  Status Dispatch(DataType type, const Body& body) const {
    const int64_t terms = std::min(2 * reach + 1, layout.channels);
    return DispatchFloat(type, [&]<typename T>(T zero) {
      return DispatchSum<T>(IsLongSum<T>(terms),
                            [&](auto sum) { return body(zero, sum); });
    });
  }

  ChannelLayout layout;
  int64_t reach;  // The channels on each side.
  double alpha_per_channel;
  double beta;
  double bias;
};

template <typename T, typename Sum>
struct LrnBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    using V = Accumulator<T>;
    const V value = window.ScaleAt<Sum>(x, i);
    y[i] = static_cast<T>(x[i] * std::pow(value, static_cast<V>(-window.beta)));
    if (scale != nullptr) scale[i] = static_cast<T>(value);
  }

  LrnWindow window;
  const T* x;
  T* y;
  T* scale;
};

struct LrnJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return window.Dispatch(type, [&]<typename T, typename Sum>(T, Sum) {
      return backend.ForEach(
          window.layout.size(),
          LrnBody<T, Sum>{window, static_cast<const T*>(x), static_cast<T*>(y),
                          static_cast<T*>(scale)});
    });
  }

  DataType type;
  LrnWindow window;
  const void* x;
  void* y;
  void* scale;  // May be null.
};

template <typename T, typename Sum>
struct LrnRatioBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    ratios[i] = dy[i] * y[i] / window.ScaleAt<Sum>(x, i);
  }

  LrnWindow window;
  const T* x;
  const T* y;
  const T* dy;
  Accumulator<T>* ratios;
};

template <typename T, typename Sum>
struct LrnGradientBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    using V = Accumulator<T>;
    const LrnWindow& window = in.window;
    const auto beta = static_cast<V>(window.beta);
    const V* ratios = in.ratios;
    const auto around = static_cast<V>(
        window.SumAround<Sum>(i, [ratios](int64_t at) { return ratios[at]; }));
    dx[i] = static_cast<T>(
        in.dy[i] * std::pow(window.ScaleAt<Sum>(in.x, i), -beta) -
        2 * static_cast<V>(window.alpha_per_channel) * beta * in.x[i] * around);
  }

  LrnRatioBody<T, Sum> in;
  T* dx;
};

struct LrnGradientJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return window.Dispatch(
        type, [&]<typename T, typename Sum>(T, Sum) -> Status {
          const LrnRatioBody<T, Sum> first = {
              window, static_cast<const T*>(x), static_cast<const T*>(y),
              static_cast<const T*>(dy), static_cast<Accumulator<T>*>(ratios)};
          PF_RETURN_IF_ERROR(backend.ForEach(window.layout.size(), first));
          return backend.ForEach(
              window.layout.size(),
              LrnGradientBody<T, Sum>{first, static_cast<T*>(dx)});
        });
  }

  DataType type;
  LrnWindow window;
  const void* x;
  const void* y;
  const void* dy;
  void* ratios;  // Scratch: an accumulator for each element.
  void* dx;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_NORMALIZATION_LRN_JOBS_H_
