#include "graph/runtime/memory_plan.h"

#include <algorithm>
#include <optional>

#include "core/host_device.h"

namespace portafilter {
namespace {

using Buffer = MemoryPlan::Buffer;

// That of DeviceRuntime::Allocate.
constexpr size_t kAlignment = 256;

size_t BytesOf(const TensorSpec& spec) {
  return RoundUp(NumElements(spec.shape) * SizeOf(spec.type), kAlignment);
}

// The buffer of an input that the node, at `at`, may overwrite with that
// output.
std::optional<size_t> BufferToOverwrite(const MemoryPlan& plan,
                                        const ValueSpecs& specs,
                                        const Node& node, size_t at,
                                        int output) {
  if (!node.schema->in_place) return std::nullopt;
  const TensorSpec& result = specs.at(node.outputs[output]);
  for (const ValueId id : node.inputs) {
    const auto found = plan.buffer_of.find(id);
    if (found == plan.buffer_of.end()) continue;
    const auto is_in_buffer = [&](ValueId other) {
      const auto entry = plan.buffer_of.find(other);
      return entry != plan.buffer_of.end() && entry->second == found->second;
    };
    const TensorSpec& input = specs.at(id);
    bool allowed = plan.buffers[found->second].last == at &&
                   input.type == result.type &&
                   NumElements(input.shape) == NumElements(result.shape) &&
                   std::ranges::none_of(node.outputs, is_in_buffer);
    for (int i = 0; allowed && i < std::ssize(node.inputs); ++i) {
      allowed = node.inputs[i] != id || node.schema->in_place(i, output);
    }
    if (allowed) return found->second;
  }
  return std::nullopt;
}

// The buffers that have a place, by when they are live. It spares a long net
// the comparison of each buffer with every other.
class Timeline {
 public:
  explicit Timeline(size_t nodes) : periods_(nodes / kPeriod + 1) {}

  void Add(const Buffer& buffer) {
    for (size_t i = buffer.first / kPeriod; i <= buffer.last / kPeriod; ++i) {
      periods_[i].push_back(&buffer);
    }
  }

  // By offset.
  std::vector<const Buffer*> LiveWith(const Buffer& buffer) const {
    std::vector<const Buffer*> live;
    for (size_t i = buffer.first / kPeriod; i <= buffer.last / kPeriod; ++i) {
      for (const Buffer* other : periods_[i]) {
        const size_t meeting = std::max(buffer.first, other->first);
        if (meeting / kPeriod == i &&
            meeting <= std::min(buffer.last, other->last)) {
          live.push_back(other);
        }
      }
    }
    std::ranges::sort(live, {}, &Buffer::offset);
    return live;
  }

 private:
  static constexpr size_t kPeriod = 256;

  std::vector<std::vector<const Buffer*>> periods_;
};

// The largest go first, each into the lowest gap that fits.
void Place(size_t nodes, MemoryPlan& plan) {
  std::vector<Buffer*> waiting;
  waiting.reserve(plan.buffers.size());
  for (Buffer& buffer : plan.buffers) waiting.push_back(&buffer);
  std::stable_sort(waiting.begin(), waiting.end(),
                   [](auto* a, auto* b) { return a->bytes > b->bytes; });
  Timeline placed(nodes);
  for (Buffer* buffer : waiting) {
    for (const Buffer* other : placed.LiveWith(*buffer)) {
      if (buffer->offset + buffer->bytes <= other->offset) break;
      buffer->offset = std::max(buffer->offset, other->offset + other->bytes);
    }
    placed.Add(*buffer);
    plan.bytes = std::max(plan.bytes, buffer->offset + buffer->bytes);
  }
}

}  // namespace

MemoryPlan PlanMemory(std::span<const Node> nodes,
                      const ValueSpecs& transients) {
  std::unordered_map<ValueId, size_t> last_use;
  for (size_t at = 0; at < nodes.size(); ++at) {
    for (const ValueId id : nodes[at].inputs) last_use[id] = at;
    for (const ValueId id : nodes[at].outputs) last_use[id] = at;
  }

  MemoryPlan plan;
  for (size_t at = 0; at < nodes.size(); ++at) {
    for (int i = 0; i < std::ssize(nodes[at].outputs); ++i) {
      const ValueId id = nodes[at].outputs[i];
      if (!transients.contains(id)) continue;
      const auto reused = BufferToOverwrite(plan, transients, nodes[at], at, i);
      plan.buffer_of[id] = reused.value_or(plan.buffers.size());
      if (!reused) {
        plan.buffers.push_back(
            {.bytes = BytesOf(transients.at(id)), .first = at});
      }
      plan.buffers[plan.buffer_of[id]].last = last_use[id];
    }
  }
  Place(nodes.size(), plan);
  return plan;
}

}  // namespace portafilter
