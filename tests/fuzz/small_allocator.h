#ifndef PORTAFILTER_TESTS_FUZZ_SMALL_ALLOCATOR_H_
#define PORTAFILTER_TESTS_FUZZ_SMALL_ALLOCATOR_H_

#include <cstdlib>

#include "core/host_allocator.h"

namespace portafilter {

// Keeps runs short: a large tensor is an out-of-memory error.
class SmallAllocator final : public HostAllocator {
 public:
  void* Allocate(const Context& /*context*/, size_t bytes) const override {
    void* memory = nullptr;
    const bool given =
        bytes <= 32768 && posix_memalign(&memory, kAlignment, bytes) == 0;
    return given ? memory : nullptr;
  }
  void Release(const Context& /*context*/, void* memory,
               size_t /*bytes*/) const override {
    std::free(memory);
  }
};

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_FUZZ_SMALL_ALLOCATOR_H_
