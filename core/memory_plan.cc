#include "core/memory_plan.h"

#include <algorithm>
#include <optional>

#include "core/host_device.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

using Buffer = MemoryPlan::Buffer;

// That of DeviceRuntime::Allocate.
constexpr size_t kAlignment = 256;

size_t BytesOf(const TensorSpec& spec) {
  return RoundUp(NumElements(spec.shape) * SizeOf(spec.type), kAlignment);
}

// The buffer of an input that operator `at` may overwrite with that output.
std::optional<size_t> BufferToOverwrite(const MemoryPlan& plan,
                                        const InferredOperator& op, size_t at,
                                        int output) {
  if (!op.schema->in_place) return std::nullopt;
  const OperatorDef& def = op.def();
  const TensorSpec& result = op.outputs[output];
  for (const std::string& blob : def.input()) {
    const auto found = plan.buffer_of.find(blob);
    if (found == plan.buffer_of.end()) continue;
    const auto is_in_buffer = [&](const std::string& other) {
      const auto entry = plan.buffer_of.find(other);
      return entry != plan.buffer_of.end() && entry->second == found->second;
    };
    bool allowed =
        plan.buffers[found->second].last == at &&
        std::none_of(def.output().begin(), def.output().end(), is_in_buffer);
    for (int i = 0; allowed && i < def.input_size(); ++i) {
      allowed =
          def.input(i) != blob ||
          (op.schema->in_place(i, output) && op.inputs[i].type == result.type &&
           NumElements(op.inputs[i].shape) == NumElements(result.shape));
    }
    if (allowed) return found->second;
  }
  return std::nullopt;
}

// The largest go first, each into the lowest gap that fits.
void Place(MemoryPlan& plan) {
  std::vector<Buffer*> waiting;
  waiting.reserve(plan.buffers.size());
  for (Buffer& buffer : plan.buffers) waiting.push_back(&buffer);
  std::stable_sort(waiting.begin(), waiting.end(),
                   [](auto* a, auto* b) { return a->bytes > b->bytes; });
  std::multimap<size_t, const Buffer*> by_offset;
  for (Buffer* buffer : waiting) {
    for (const auto& [offset, other] : by_offset) {
      if (other->last < buffer->first || buffer->last < other->first) continue;
      if (buffer->offset + buffer->bytes <= offset) break;
      buffer->offset = std::max(buffer->offset, offset + other->bytes);
    }
    by_offset.emplace(buffer->offset, buffer);
    plan.bytes = std::max(plan.bytes, buffer->offset + buffer->bytes);
  }
}

}  // namespace

MemoryPlan PlanMemory(std::span<const InferredOperator> ops,
                      std::set<std::string> kept) {
  std::map<std::string, size_t> last_use;
  for (size_t at = 0; at < ops.size(); ++at) {
    const OperatorDef& def = ops[at].def();
    for (const std::string& blob : def.input()) last_use[blob] = at;
    for (int i = 0; i < def.output_size(); ++i) {
      last_use[def.output(i)] = at;
      if (PortAt(ops[at].schema->outputs, i).holds_sizes) {
        kept.insert(def.output(i));
      }
    }
  }

  MemoryPlan plan;
  for (size_t at = 0; at < ops.size(); ++at) {
    for (int i = 0; i < ops[at].def().output_size(); ++i) {
      const std::string& blob = ops[at].def().output(i);
      if (kept.contains(blob)) continue;
      if (!plan.buffer_of.contains(blob)) {
        const auto reused = BufferToOverwrite(plan, ops[at], at, i);
        plan.buffer_of[blob] = reused.value_or(plan.buffers.size());
        if (!reused) plan.buffers.push_back({.first = at});
      }
      Buffer& buffer = plan.buffers[plan.buffer_of[blob]];
      buffer.bytes = std::max(buffer.bytes, BytesOf(ops[at].outputs[i]));
      buffer.last = last_use[blob];
    }
  }
  Place(plan);
  return plan;
}

}  // namespace portafilter
