// Lays a net's intermediate blobs out in one block of memory.
#ifndef PORTAFILTER_CORE_MEMORY_PLAN_H_
#define PORTAFILTER_CORE_MEMORY_PLAN_H_

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/net_analysis.h"

namespace portafilter {

struct MemoryPlan {
  // Buffers overlap only if no operator runs while both are live.
  struct Buffer {
    size_t offset = 0;
    size_t bytes = 0;
    // The operators that first write it and last use it.
    size_t first = 0;
    size_t last = 0;
  };

  std::vector<Buffer> buffers;
  // Blobs share a buffer where an operator can overwrite an input that nothing
  // reads later.
  std::map<std::string, size_t> buffer_of;
  size_t bytes = 0;
};

// Places each blob that the operators write, except those in `kept` and those
// that hold sizes. `kept` must have all that are read before they are written.
MemoryPlan PlanMemory(std::span<const InferredOperator> ops,
                      std::set<std::string> kept);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_MEMORY_PLAN_H_
