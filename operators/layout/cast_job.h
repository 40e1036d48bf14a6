// Converts between types.
#ifndef PORTAFILTER_OPERATORS_LAYOUT_CAST_JOB_H_
#define PORTAFILTER_OPERATORS_LAYOUT_CAST_JOB_H_

#include <cstdint>

#include "core/data_type.h"
#include "operators/common/elementwise.h"
#include "operators/common/job.h"
#include "operators/common/number_view.h"

namespace portafilter {

// A thread takes one pack of the narrower type.
template <typename From, typename To>
struct CastBody {
  static constexpr int kIn = Pack<From>::kSize;
  static constexpr int kOut = Pack<To>::kSize;
  static constexpr int kSize = kIn > kOut ? kIn : kOut;

  PF_HOST_DEVICE void operator()(int64_t index) const {
    const int64_t start = index * kSize;
    Pack<From> in[kSize / kIn] = {};
    for (int pack = 0; pack < kSize / kIn; ++pack) {
      const int64_t at = start + pack * kIn;
      if (at < count) in[pack] = Pack<From>::Load(x + at, count - at);
    }
    for (int pack = 0; pack < kSize / kOut; ++pack) {
      Pack<To> out;
      for (int i = 0; i < kOut; ++i) {
        const int item = pack * kOut + i;
        const Accumulator<From> value = in[item / kIn].items[item % kIn];
        out.items[i] = static_cast<To>(static_cast<Accumulator<To>>(value));
      }
      const int64_t at = start + pack * kOut;
      if (at < count) out.Store(y + at, count - at);
    }
  }

  int64_t count;
  const From* x;
  To* y;
};

struct CastJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(
        from, [&]<typename From>(From) { return RunFrom<From>(backend); });
  }

  template <typename From, typename Backend>
  Status RunFrom(const Backend& backend) const {
    return DispatchFloat(to, [&]<typename To>(To) {
      using Body = CastBody<From, To>;
      return backend.ForEach(
          CeilDiv(count, Body::kSize),
          Body{count, static_cast<const From*>(x), static_cast<To*>(y)});
    });
  }

  DataType from;
  DataType to;
  int64_t count;
  const void* x;
  void* y;
};

// From or to a type that is no float.
struct NumberCastJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(count, *this);
  }

  PF_HOST_DEVICE void operator()(int64_t i) const {
    if (x.holds_floats()) {
      y.Set(i, x.Get<double>(i));
    } else {
      y.Set(i, x.Get<int64_t>(i));
    }
  }

  int64_t count;
  NumberReader x;
  NumberWriter y;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_LAYOUT_CAST_JOB_H_
