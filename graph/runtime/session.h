// One thread's memory and CUDA graphs for a CompiledNet. Every front end runs
// nets through this.
#ifndef PORTAFILTER_GRAPH_RUNTIME_SESSION_H_
#define PORTAFILTER_GRAPH_RUNTIME_SESSION_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/device.h"
#include "core/status.h"
#include "core/tensor.h"
#include "graph/runtime/compiled_net.h"
#include "graph/runtime/stage_plan.h"

namespace portafilter {

struct SessionOptions {
  // Without one, each operator is launched by itself.
  std::optional<Recorder> recorder;
  // The sets of input shapes whose plans and recordings it keeps. At least 1.
  size_t max_shapes = 8;
};

struct RunOptions {
  Stream stream = nullptr;
  bool may_replay = true;
  // Optional. Is told each operator's index once its work is queued. Nothing is
  // then replayed.
  std::function<Status(size_t)> observer;
};

// It holds the inputs, the outputs, and its own copy of each weight that the
// net updates. The other values share one block of memory, by liveness. One
// thread at a time may use it.
class Session {
 public:
  explicit Session(std::shared_ptr<const CompiledNet> net,
                   SessionOptions options = {});
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const CompiledNet& net() const { return *net_; }

  // Queues a copy of an input, from any device, into memory that stays put.
  Status Feed(const std::string& blob, const Tensor& value, Stream stream);
  // Takes the tensor itself as an input, or as the memory of an output.
  Status Bind(const std::string& blob, Tensor tensor);
  // Lets go of what was fed or bound. A weight has its first value again.
  void Unbind(const std::string& blob);

  // Stops at the first error. GPU work is queued, not waited for.
  Status Run(const RunOptions& options = {});

  // Frees the block that the other values share. The next run takes a new one.
  void ReleaseActivations() { arena_ = Tensor(); }

  // What an input or output holds, or null. It is good until the next call that
  // is not const.
  const Tensor* Find(const std::string& blob) const;

  // These describe the last run.
  std::vector<const Step*> steps() const;
  size_t replayed_operators() const { return replayed_operators_; }
  size_t activation_bytes() const;

 private:
  struct Blob {
    Tensor tensor;
    std::optional<ValueId> input;
    bool is_exposed = false;  // An input or an output.
    bool is_bound = false;    // The memory may be the caller's.
  };

  struct Fed {
    bool operator==(const Fed&) const = default;

    ValueId id;
    TensorSpec spec;
    Device device;
  };

  // All that depends on the inputs' shapes.
  struct Plan {
    std::vector<Fed> made_for;
    std::shared_ptr<const Program> program;
    CompiledNet::DerivedValues derived;
    std::vector<Slot> slots;
    std::deque<Tensor> between_stages;
    std::vector<std::unique_ptr<StagePlan>> stages;
  };

  StatusOr<Blob*> BlobToSet(const std::string& name, const Tensor& tensor);
  Status CopyInto(Blob& blob, const Tensor& value, Stream stream);
  StatusOr<std::vector<Fed>> DescribeInputs(Stream stream);
  Status SelectPlan(Stream stream);
  Status AssignSlots(Plan& plan, Stream stream);
  Status PlanStage(Plan& plan, size_t index, Stream stream);
  Status RunStages(const RunOptions& options);

  // First, so that it outlives the rest.
  std::shared_ptr<const CompiledNet> net_;
  SessionOptions options_;

  std::unordered_map<std::string, Blob> blobs_;
  std::vector<Blob*> inputs_;
  Tensor arena_;
  StatefulOperators stateful_;
  std::list<Plan> plans_;  // The last one used comes first.
  size_t replayed_operators_ = 0;
};

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_RUNTIME_SESSION_H_
