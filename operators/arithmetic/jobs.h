// Arithmetic on the elements of several tensors.
#ifndef PORTAFILTER_OPERATORS_ARITHMETIC_JOBS_H_
#define PORTAFILTER_OPERATORS_ARITHMETIC_JOBS_H_

#include <cmath>
#include <cstdint>

#include "core/data_type.h"
#include "operators/common/adjacent.h"
#include "operators/common/elementwise.h"
#include "operators/common/indexing.h"
#include "operators/common/job.h"

namespace portafilter {

struct Times {
  template <typename V>
  PF_HOST_DEVICE V operator()(V a, V b) const {
    return a * b;
  }
};

struct Minus {
  template <typename V>
  PF_HOST_DEVICE V operator()(V a, V b) const {
    return a - b;
  }
};

struct Over {
  template <typename V>
  PF_HOST_DEVICE V operator()(V a, V b) const {
    return a / b;
  }
};

struct Power {
  template <typename V>
  PF_HOST_DEVICE V operator()(V a, V b) const {
    return b == 2 ? a * a : std::pow(a, b);
  }
};

struct Rectify {
  template <typename V>
  PF_HOST_DEVICE V operator()(V x, V slope) const {
    return x > 0 ? x : slope * x;
  }
};

// One element's share of the gradient of Rectify's slope.
struct SlopeTerm {
  template <typename V>
  PF_HOST_DEVICE V operator()(V dy, V x) const {
    return x > 0 ? 0 : dy * x;
  }
};

template <typename T, typename Function, typename Result = T>
struct BroadcastBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    y[i] = static_cast<Result>(
        Function()(static_cast<Accumulator<T>>(a[a_index.Offset(i)]),
                   static_cast<Accumulator<T>>(b[b_index.Offset(i)])));
  }

  StridedIndex a_index;
  StridedIndex b_index;
  const T* a;
  const T* b;
  Result* y;
};

// For a Y whose packs each read a pack or one element of either operand.
template <typename T, typename Function>
struct PackedBroadcastBody {
  PF_HOST_DEVICE static Pack<T> Read(const T* operand,
                                     const StridedIndex& index, int64_t start) {
    const T* at = operand + index.Offset(start);
    if (index.starts_dense()) return *reinterpret_cast<const Pack<T>*>(at);
    Pack<T> pack;
    for (int i = 0; i < Pack<T>::kSize; ++i) pack.items[i] = *at;
    return pack;
  }

  PF_HOST_DEVICE void operator()(int64_t index) const {
    const Pack<T> first = Read(each.a, each.a_index, index * Pack<T>::kSize);
    const Pack<T> second = Read(each.b, each.b_index, index * Pack<T>::kSize);
    Pack<T> result;
    for (int i = 0; i < Pack<T>::kSize; ++i) {
      result.items[i] = static_cast<T>(
          Function()(static_cast<Accumulator<T>>(first.items[i]),
                     static_cast<Accumulator<T>>(second.items[i])));
    }
    reinterpret_cast<Pack<T>*>(each.y)[index] = result;
  }

  BroadcastBody<T, Function> each;
};

// Y = Function(A, B). The indexes map Y's elements to A's and B's.
template <typename Function>
struct BinaryJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    const int64_t count = a_index.count();
    return DispatchFloat(type, [&]<typename T>(T) {
      if (!broadcasts) {
        return MapElements<T>(backend, count, Function(), y, a, b);
      }
      const BroadcastBody<T, Function> each = {
          a_index, b_index, static_cast<const T*>(a), static_cast<const T*>(b),
          static_cast<T*>(y)};
      if (HasWholePacks<T>(a_index.first_run() | b_index.first_run(),
                           {a, b, y})) {
        return backend.ForEach(count / Pack<T>::kSize,
                               PackedBroadcastBody<T, Function>{each});
      }
      return backend.ForEach(count, each);
    });
  }

  DataType type;
  bool broadcasts;
  StridedIndex a_index;
  StridedIndex b_index;
  const void* a;
  const void* b;
  void* y;
};

// Likewise, but Y holds accumulators, and so is not rounded.
template <typename Function>
struct TermsJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(job.type, [&]<typename T>(T) {
      using V = Accumulator<T>;
      return backend.ForEach(
          job.a_index.count(),
          BroadcastBody<T, Function, V>{
              job.a_index, job.b_index, static_cast<const T*>(job.a),
              static_cast<const T*>(job.b), static_cast<V*>(job.y)});
    });
  }

  BinaryJob<Function> job;
};

template <typename T>
struct RoundBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    to[i] = static_cast<T>(from[i]);
  }

  const Accumulator<T>* from;
  T* to;
};

// From accumulators to `type`.
struct RoundJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      return backend.ForEach(
          count, RoundBody<T>{static_cast<const Accumulator<T>*>(from),
                              static_cast<T*>(to)});
    });
  }

  DataType type;
  int64_t count;
  const void* from;
  void* to;
};

template <typename T>
struct RectifyGradientBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    dx[i] = x[i] > 0 ? dy[i]
                     : static_cast<T>(dy[i] * slopes[slope_index.Offset(i)]);
  }

  StridedIndex slope_index;
  const T* dy;
  const T* x;
  const T* slopes;
  T* dx;
};

struct RectifyGradientJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      return backend.ForEach(
          slope_index.count(),
          RectifyGradientBody<T>{
              slope_index, static_cast<const T*>(dy), static_cast<const T*>(x),
              static_cast<const T*>(slopes), static_cast<T*>(dx)});
    });
  }

  DataType type;
  StridedIndex slope_index;
  const void* dy;
  const void* x;
  const void* slopes;
  void* dx;
};

struct ScaleFunction {
  template <typename V>
  PF_HOST_DEVICE V operator()(V x) const {
    return factor * x;
  }

  float factor;
};

struct ScaleJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      return MapElements<T>(backend, count, function, y, x);
    });
  }

  ScaleFunction function;
  DataType type;
  int64_t count;
  const void* x;
  void* y;
};

// One pass of a sum. Between passes the sum is kept in accumulators, so that it
// is rounded only once.
struct SumPass {
  static constexpr int kMaxInputs = 8;

  int64_t count = 0;
  int num_inputs = 0;
  const void* inputs[kMaxInputs] = {};
  bool first = true;
  bool last = true;
  void* carry = nullptr;
  void* output = nullptr;
};

template <typename T>
struct SumBody {
  PF_HOST_DEVICE void operator()(int64_t index) const {
    using V = Accumulator<T>;
    constexpr int kSize = Pack<T>::kSize;
    const int64_t start = index * kSize;
    const int64_t left = pass.count - start;
    V* carry = static_cast<V*>(pass.carry);
    V sums[kSize];
    for (int i = 0; i < kSize; ++i) {
      sums[i] = !pass.first && i < left ? carry[start + i] : 0;
    }
    // A fixed count unrolls, which keeps the pointers out of local memory.
    for (int in = 0; in < SumPass::kMaxInputs; ++in) {
      if (in >= pass.num_inputs) continue;
      const auto pack =
          Pack<T>::Load(static_cast<const T*>(pass.inputs[in]) + start, left);
      for (int i = 0; i < kSize; ++i) sums[i] += pack.items[i];
    }
    Pack<T> result;
    for (int i = 0; i < kSize; ++i) {
      result.items[i] = static_cast<T>(sums[i]);
      if (!pass.last && i < left) carry[start + i] = sums[i];
    }
    if (pass.last) result.Store(static_cast<T*>(pass.output) + start, left);
  }

  SumPass pass;
};

struct SumJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      return backend.ForEach(Pack<T>::CountIn(pass.count), SumBody<T>{pass});
    });
  }

  DataType type;
  SumPass pass;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ARITHMETIC_JOBS_H_
