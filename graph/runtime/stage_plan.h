// One stage of a program, made ready for inputs of certain shapes.
#ifndef PORTAFILTER_GRAPH_RUNTIME_STAGE_PLAN_H_
#define PORTAFILTER_GRAPH_RUNTIME_STAGE_PLAN_H_

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/device.h"
#include "core/status.h"
#include "graph/runtime/memory_plan.h"
#include "graph/runtime/program.h"
#include "graph/runtime/segment.h"

namespace portafilter {

// Where a value that outlasts its stage lies.
struct Slot {
  const Tensor* tensor = nullptr;
  // The same, unless it is a weight or a constant, which never moves.
  Tensor* writable = nullptr;
};

// The operators that count their runs or keep other state. All of a session's
// plans share them, so that a new shape does not start them again.
using StatefulOperators =
    std::unordered_map<const OperatorDef*, std::shared_ptr<OperatorInstance>>;

class StagePlan {
 public:
  // `reads` has the specs of the stage's reads, and `slots` is by value. The
  // program and the slots' tensors must outlive the plan.
  static StatusOr<std::unique_ptr<StagePlan>> Create(
      const Program& program, const Stage& stage, TensorSpecs reads,
      std::span<const Slot> slots, Device device, StatefulOperators& stateful);

  const TensorSpecs& reads() const { return reads_; }
  const std::vector<Step>& steps() const { return steps_; }
  size_t arena_bytes() const { return memory_.bytes; }

  // The `arena` holds the transient values meanwhile, and grows to fit them.
  // Returns the number of operators that were replayed.
  StatusOr<size_t> Run(Tensor& arena, const Launch& launch);

 private:
  // A transient value's tensor, and where in the arena it lies.
  struct View {
    Tensor tensor;
    TensorSpec spec;
    size_t offset = 0;
  };

  StagePlan(TensorSpecs reads, Device device);

  StatusOr<ValueSpecs> InferSteps(const Program& program, const Stage& stage);
  void Connect(std::span<const Node> nodes, const ValueSpecs& transients,
               std::span<const Slot> slots);
  void CutIntoSegments(const Graph& graph, std::span<const Node> nodes,
                       std::span<const Slot> slots);
  Status MoveInto(Tensor& arena);

  TensorSpecs reads_;
  Device device_;
  std::vector<Step> steps_;
  std::vector<Segment> segments_;

  MemoryPlan memory_;
  std::deque<View> views_;
  std::deque<Tensor> sizes_;  // Transient too, but on the CPU.
  const void* arena_start_ = nullptr;
};

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_RUNTIME_STAGE_PLAN_H_
