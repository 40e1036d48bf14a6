// Consecutive operators that are launched one by one, or replayed as a whole.
#ifndef PORTAFILTER_GRAPH_RUNTIME_SEGMENT_H_
#define PORTAFILTER_GRAPH_RUNTIME_SEGMENT_H_

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/cuda/recording.h"
#include "core/operator_instance.h"
#include "core/schema.h"
#include "core/status.h"
#include "core/tensor.h"

namespace portafilter {

// One operator, with the tensors that it will see.
struct Step {
  std::shared_ptr<OperatorInstance> instance;
  TensorSpecs input_specs;
  TensorSpecs output_specs;
  std::vector<const Tensor*> inputs;
  std::vector<Tensor*> outputs;
};

// Turns work into something that is queued in one call: a CUDA graph, unless a
// test says otherwise.
struct Recorder {
  std::function<StatusOr<QueueWork>(const QueueWork&)> record = Record;
  std::function<StatusOr<bool>(Stream)> is_being_recorded = IsBeingRecorded;
  // Records at the end of the first run, so that no later one allocates.
  // Otherwise the second run does, and a net that runs once never pays for it.
  bool in_first_run = false;
};

// How one run launches its steps.
struct Launch {
  Stream stream = nullptr;
  // Null for no replay.
  const Recorder* recorder = nullptr;
  // Optional. Is called after each step that is launched by itself.
  std::function<Status()> after_step;
};

// Work is recorded only after it has run as it is, on the same addresses. By
// then its operators have searched, checked their plans and allocated.
class Segment {
 public:
  // The tensors that may move or change shape between runs.
  struct Boundary {
    std::vector<const Tensor*> tensors;
    // Those of them whose old contents it does not need. A replay runs no host
    // code, so they are sized before it.
    std::vector<std::pair<Tensor*, TensorSpec>> results;
  };

  // Without a boundary it is never replayed. The steps must outlive it.
  Segment(std::span<Step> steps, std::optional<Boundary> boundary)
      : steps_(steps), boundary_(std::move(boundary)) {}

  // Returns whether it was replayed. The steps' device must be current.
  StatusOr<bool> Run(const Launch& launch);

  // For when tensors inside it have moved.
  void Forget();

  size_t size() const { return steps_.size(); }

 private:
  struct Placement {
    TensorSpec spec;
    Device device;
    const void* data;
  };

  Status LaunchSteps(Stream stream, const std::function<Status()>& after_step);
  bool SizeResults();
  void NotePlacements();
  bool IsAsNoted() const;
  void TryToRecord(const Recorder& recorder);

  std::span<Step> steps_;
  std::optional<Boundary> boundary_;

  std::vector<Placement> placements_;
  // Whether a run has gone through with those placements, and left them so.
  bool is_warm_ = false;
  QueueWork recording_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_RUNTIME_SEGMENT_H_
