#include "graph/runtime/stage_plan.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace portafilter {
namespace {

// A recording keeps the addresses of an operator's scratch memory, so a pure
// operator is not shared with the plans of other shapes.
StatusOr<std::shared_ptr<OperatorInstance>> InstanceOf(
    const Registry& registry, const Node& node, Device device,
    StatefulOperators& stateful) {
  if (!node.IsPure() && stateful.contains(&node.def())) {
    return stateful[&node.def()];
  }
  PF_ASSIGN_OR_RETURN(
      OperatorInstance made,
      OperatorInstance::Create(registry, *node.schema, node.args, device));
  auto instance = std::make_shared<OperatorInstance>(std::move(made));
  if (!node.IsPure()) stateful[&node.def()] = instance;
  return instance;
}

// A weight that the caller has replaced has a writable slot.
void PointOutConstants(const Graph& graph, const Node& node,
                       std::span<const Slot> slots,
                       OperatorInstance& instance) {
  for (int i = 0; node.IsPure() && i < std::ssize(node.inputs); ++i) {
    const ValueId id = node.inputs[i];
    if (graph.value(id).is_constant && slots[id].writable == nullptr) {
      instance.AssumeConstant(i);
    }
  }
}

// Sizes are read and written on the host. A replay can skip that only if the
// read needs no wait, and nothing outside the plan sees what is written.
bool CanReplay(const Node& node, std::span<const Slot> slots) {
  if (node.traits.execution != ExecutionKind::kReplayable) return false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Tensor* outside = slots[node.inputs[i]].tensor;
    if (node.ReadsSizes(i) && outside != nullptr &&
        !outside->device().is_cpu()) {
      return false;
    }
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.WritesSizes(i) && slots[node.outputs[i]].tensor != nullptr) {
      return false;
    }
  }
  return true;
}

Segment::Boundary BoundaryOf(const Graph& graph, std::span<const Node> nodes,
                             std::span<const Step> steps,
                             std::span<const Slot> slots) {
  Segment::Boundary boundary;
  for (size_t at = 0; at < nodes.size(); ++at) {
    for (const ValueId id : nodes[at].inputs) {
      if (slots[id].writable != nullptr) {
        boundary.tensors.push_back(slots[id].tensor);
      }
    }
    for (size_t i = 0; i < nodes[at].outputs.size(); ++i) {
      const ValueId id = nodes[at].outputs[i];
      if (slots[id].writable == nullptr) continue;
      boundary.tensors.push_back(slots[id].tensor);
      if (graph.value(id).IsPinned()) continue;
      boundary.results.emplace_back(slots[id].writable,
                                    steps[at].output_specs[i]);
    }
  }
  std::vector<const Tensor*>& tensors = boundary.tensors;
  std::ranges::sort(tensors);
  tensors.erase(std::unique(tensors.begin(), tensors.end()), tensors.end());
  return boundary;
}

}  // namespace

StagePlan::StagePlan(TensorSpecs reads, Device device)
    : reads_(std::move(reads)), device_(device) {}

StatusOr<std::unique_ptr<StagePlan>> StagePlan::Create(
    const Program& program, const Stage& stage, TensorSpecs reads,
    std::span<const Slot> slots, Device device, StatefulOperators& stateful) {
  std::unique_ptr<StagePlan> plan(new StagePlan(std::move(reads), device));
  const std::span<const Node> nodes = program.NodesOf(stage);
  PF_ASSIGN_OR_RETURN(const ValueSpecs transients,
                      plan->InferSteps(program, stage));
  for (size_t at = 0; at < nodes.size(); ++at) {
    PF_ASSIGN_OR_RETURN(
        plan->steps_[at].instance,
        InstanceOf(program.graph.registry(), nodes[at], device, stateful));
    PointOutConstants(program.graph, nodes[at], slots,
                      *plan->steps_[at].instance);
  }
  plan->memory_ = PlanMemory(nodes, transients);
  plan->Connect(nodes, transients, slots);
  plan->CutIntoSegments(program.graph, nodes, slots);
  return plan;
}

// Returns the specs of the values that go into the arena.
StatusOr<ValueSpecs> StagePlan::InferSteps(const Program& program,
                                           const Stage& stage) {
  ValueSpecs specs;
  ValueSpecs transients;
  for (size_t i = 0; i < reads_.size(); ++i) specs[stage.reads[i]] = reads_[i];
  steps_.reserve(stage.end - stage.begin);
  for (const Node& node : program.NodesOf(stage)) {
    Step& step = steps_.emplace_back();
    for (const ValueId id : node.inputs) step.input_specs.push_back(specs[id]);
    PF_ASSIGN_OR_RETURN(step.output_specs, InferSpecs(node, step.input_specs));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId id = node.outputs[i];
      specs[id] = step.output_specs[i];
      if (program.is_transient[id] && !node.WritesSizes(i)) {
        transients[id] = step.output_specs[i];
      }
    }
  }
  return transients;
}

void StagePlan::Connect(std::span<const Node> nodes,
                        const ValueSpecs& transients,
                        std::span<const Slot> slots) {
  std::unordered_map<ValueId, Tensor*> own;
  std::vector<View*> latest(memory_.buffers.size());
  const auto place = [&](ValueId id) {
    if (!transients.contains(id)) return &sizes_.emplace_back();
    const size_t buffer = memory_.buffer_of[id];
    // An operator that works in place sees one tensor, if it keeps the shape.
    if (latest[buffer] == nullptr ||
        latest[buffer]->spec != transients.at(id)) {
      latest[buffer] = &views_.emplace_back(
          View{{}, transients.at(id), memory_.buffers[buffer].offset});
    }
    return &latest[buffer]->tensor;
  };
  for (size_t at = 0; at < nodes.size(); ++at) {
    for (const ValueId id : nodes[at].inputs) {
      const Tensor* outside = slots[id].tensor;
      steps_[at].inputs.push_back(outside != nullptr ? outside : own[id]);
    }
    for (const ValueId id : nodes[at].outputs) {
      Tensor* tensor = slots[id].writable;
      if (tensor == nullptr) tensor = own[id] = place(id);
      steps_[at].outputs.push_back(tensor);
    }
  }
}

void StagePlan::CutIntoSegments(const Graph& graph, std::span<const Node> nodes,
                                std::span<const Slot> slots) {
  for (size_t begin = 0, end = 0; begin < nodes.size(); begin = end) {
    const bool replays = CanReplay(nodes[begin], slots);
    while (end < nodes.size() && CanReplay(nodes[end], slots) == replays) ++end;
    const std::span<Step> steps = std::span(steps_).subspan(begin, end - begin);
    std::optional<Segment::Boundary> boundary;
    if (replays) {
      boundary =
          BoundaryOf(graph, nodes.subspan(begin, end - begin), steps, slots);
    }
    segments_.emplace_back(steps, std::move(boundary));
  }
}

Status StagePlan::MoveInto(Tensor& arena) {
  if (!arena.defined() || arena.bytes() < memory_.bytes) {
    // Its contents are dead, and freeing it first lowers the peak.
    arena = Tensor();
    PF_RETURN_IF_ERROR(arena
                           .Resize(DataType::kUint8,
                                   {static_cast<int64_t>(memory_.bytes)},
                                   device_)
                           .WithContext("the net's activations"));
  }
  if (arena.data() == arena_start_) return OkStatus();
  for (Segment& segment : segments_) segment.Forget();
  for (View& view : views_) {
    PF_ASSIGN_OR_RETURN(
        view.tensor,
        Tensor::Borrow(arena.mutable_data<std::byte>() + view.offset,
                       view.spec.type, view.spec.shape, device_));
  }
  arena_start_ = arena.data();
  return OkStatus();
}

StatusOr<size_t> StagePlan::Run(Tensor& arena, const Launch& launch) {
  if (!views_.empty()) PF_RETURN_IF_ERROR(MoveInto(arena));
  size_t replayed = 0;
  for (Segment& segment : segments_) {
    PF_ASSIGN_OR_RETURN(const bool was_replayed, segment.Run(launch));
    if (was_replayed) replayed += segment.size();
  }
  return replayed;
}

}  // namespace portafilter
