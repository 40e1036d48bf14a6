// Copies elements from one strided layout to another.
#ifndef PORTAFILTER_HOSTS_C_COPY_JOB_H_
#define PORTAFILTER_HOSTS_C_COPY_JOB_H_

#include <cstddef>
#include <cstdint>

#include "operators/common/indexing.h"
#include "operators/common/job.h"

namespace portafilter {

// The offsets count bytes.
struct StridedCopy {
  StridedIndex from_index;
  StridedIndex to_index;
  const std::byte* from;
  std::byte* to;
  int element_bytes;
};

template <int kBytes>
struct StridedCopyBody {
  struct alignas(kBytes) Piece {
    std::byte bytes[kBytes];
  };

  PF_HOST_DEVICE void operator()(int64_t index) const {
    const auto* from = reinterpret_cast<const Piece*>(
        copy.from + copy.from_index.Offset(index));
    auto* to = reinterpret_cast<Piece*>(copy.to + copy.to_index.Offset(index));
    for (int i = 0; i < copy.element_bytes / kBytes; ++i) to[i] = from[i];
  }

  StridedCopy copy;
};

struct StridedCopyJob {
  // Moves an element in the widest pieces that both addresses allow.
  template <typename Backend, int kBytes = 8>
  Status Run(const Backend& backend) const {
    if constexpr (kBytes > 1) {
      if ((reinterpret_cast<intptr_t>(copy.from) |
           reinterpret_cast<intptr_t>(copy.to) | copy.element_bytes) &
          (kBytes - 1)) {
        return Run<Backend, kBytes / 2>(backend);
      }
    }
    return backend.ForEach(copy.to_index.count(),
                           StridedCopyBody<kBytes>{copy});
  }

  StridedCopy copy;
};

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_COPY_JOB_H_
