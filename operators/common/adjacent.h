// Lets one thread take several channels of a channels-last tensor, for jobs.
#ifndef PORTAFILTER_OPERATORS_COMMON_ADJACENT_H_
#define PORTAFILTER_OPERATORS_COMMON_ADJACENT_H_

#include <cstdint>
#include <initializer_list>

#include "operators/common/elementwise.h"

namespace portafilter {

// One element, or a Pack's worth. Copying it is one load or store.
template <typename T, int kCount>
struct alignas(kCount * sizeof(T)) Adjacent {
  T items[kCount];
};

// Whether arrays whose rows have `width` elements consist of whole Packs.
template <typename T>
bool HasWholePacks(int64_t width, std::initializer_list<const void*> arrays) {
  uintptr_t bits = width * sizeof(T);
  for (const void* array : arrays) bits |= reinterpret_cast<uintptr_t>(array);
  return bits % sizeof(Pack<T>) == 0;
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_ADJACENT_H_
