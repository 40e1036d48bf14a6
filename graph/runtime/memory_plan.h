// Lays a stage's transient values out in one block of memory.
#ifndef PORTAFILTER_GRAPH_RUNTIME_MEMORY_PLAN_H_
#define PORTAFILTER_GRAPH_RUNTIME_MEMORY_PLAN_H_

#include <cstddef>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/schema.h"
#include "graph/node.h"

namespace portafilter {

using ValueSpecs = std::unordered_map<ValueId, TensorSpec>;

struct MemoryPlan {
  // Buffers overlap only if no node runs while both are live.
  struct Buffer {
    size_t offset = 0;
    size_t bytes = 0;
    // The nodes that first write it and last use it.
    size_t first = 0;
    size_t last = 0;
  };

  std::vector<Buffer> buffers;
  // Values share a buffer where a node can overwrite an input that nothing
  // reads later.
  std::unordered_map<ValueId, size_t> buffer_of;
  size_t bytes = 0;
};

// Places the `transients`, which the nodes write and nothing after them reads.
MemoryPlan PlanMemory(std::span<const Node> nodes,
                      const ValueSpecs& transients);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_RUNTIME_MEMORY_PLAN_H_
