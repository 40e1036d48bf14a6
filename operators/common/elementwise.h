// Element-by-element loops that move 16 bytes at a time, for jobs.
#ifndef PORTAFILTER_OPERATORS_COMMON_ELEMENTWISE_H_
#define PORTAFILTER_OPERATORS_COMMON_ELEMENTWISE_H_

#include <cstdint>

#include "core/float16.h"
#include "core/host_device.h"
#include "core/status.h"

namespace portafilter {

// The elements of an array that one thread takes. The last pack of an
// array may be short; it reads as zeros beyond the end.
template <typename T>
struct alignas(16) Pack {
  static constexpr int kSize = 16 / sizeof(T);

  static int64_t CountIn(int64_t elements) { return CeilDiv(elements, kSize); }

  // `left` is the number of elements from `at` to the array's end.
  PF_HOST_DEVICE static bool IsWhole(const T* at, int64_t left) {
    return left >= kSize && reinterpret_cast<uintptr_t>(at) % 16 == 0;
  }

  PF_HOST_DEVICE static Pack Load(const T* at, int64_t left) {
    if (IsWhole(at, left)) return *reinterpret_cast<const Pack*>(at);
    Pack pack = {};
    for (int i = 0; i < kSize; ++i) {
      if (i < left) pack.items[i] = at[i];
    }
    return pack;
  }

  PF_HOST_DEVICE void Store(T* at, int64_t left) const {
    if (IsWhole(at, left)) {
      *reinterpret_cast<Pack*>(at) = *this;
      return;
    }
    for (int i = 0; i < kSize; ++i) {
      if (i < left) at[i] = items[i];
    }
  }

  T items[kSize];
};

template <typename T, typename Function, int kInputs>
struct MapBody {
  PF_HOST_DEVICE void operator()(int64_t index) const {
    const int64_t start = index * Pack<T>::kSize;
    const int64_t left = count - start;
    Pack<T> packs[kInputs];
    for (int in = 0; in < kInputs; ++in) {
      packs[in] = Pack<T>::Load(inputs[in] + start, left);
    }
    Pack<T> result;
    for (int i = 0; i < Pack<T>::kSize; ++i) {
      const Accumulator<T> first = packs[0].items[i];
      if constexpr (kInputs == 1) {
        result.items[i] = static_cast<T>(function(first));
      } else {
        const Accumulator<T> second = packs[1].items[i];
        result.items[i] = static_cast<T>(function(first, second));
      }
    }
    result.Store(output + start, left);
  }

  Function function;
  int64_t count;
  T* output;
  const T* inputs[kInputs];
};

// output[i] = function(inputs[i]...) for one or two arrays of T, computed in
// Accumulator<T>. The output may be an input.
template <typename T, typename Backend, typename Function, typename... Arrays>
Status MapElements(const Backend& backend, int64_t count, Function function,
                   void* output, const Arrays*... inputs) {
  static_assert(sizeof...(inputs) == 1 || sizeof...(inputs) == 2);
  return backend.ForEach(Pack<T>::CountIn(count),
                         MapBody<T, Function, sizeof...(inputs)>{
                             function,
                             count,
                             static_cast<T*>(output),
                             {static_cast<const T*>(inputs)...}});
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_ELEMENTWISE_H_
