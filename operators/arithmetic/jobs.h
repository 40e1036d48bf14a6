// Arithmetic on the elements of several tensors.
#ifndef PORTAFILTER_OPERATORS_ARITHMETIC_JOBS_H_
#define PORTAFILTER_OPERATORS_ARITHMETIC_JOBS_H_

#include <cstdint>

#include "core/data_type.h"
#include "operators/common/elementwise.h"
#include "operators/common/indexing.h"
#include "operators/common/job.h"

namespace portafilter {

template <typename T, typename Function>
struct BroadcastBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    y[i] = static_cast<T>(
        Function()(static_cast<Accumulator<T>>(a[a_index.Offset(i)]),
                   static_cast<Accumulator<T>>(b[b_index.Offset(i)])));
  }

  StridedIndex a_index;
  StridedIndex b_index;
  const T* a;
  const T* b;
  T* y;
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
      return backend.ForEach(count,
                             BroadcastBody<T, Function>{
                                 a_index, b_index, static_cast<const T*>(a),
                                 static_cast<const T*>(b), static_cast<T*>(y)});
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
