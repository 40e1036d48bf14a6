// Sets every element to one value.
#ifndef PORTAFILTER_OPERATORS_FILL_JOBS_H_
#define PORTAFILTER_OPERATORS_FILL_JOBS_H_

#include <cstddef>
#include <cstdint>

#include "operators/common/elementwise.h"

namespace portafilter {

// Works on bytes, so one kernel serves every type: `pattern` holds the value
// over and over.
struct ConstantFillJob {
  using Bytes = Pack<std::byte>;

  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(Bytes::CountIn(bytes), *this);
  }

  PF_HOST_DEVICE void operator()(int64_t index) const {
    const int64_t start = index * Bytes::kSize;
    pattern.Store(output + start, bytes - start);
  }

  Bytes pattern;
  int64_t bytes;
  std::byte* output;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FILL_JOBS_H_
