// Runs a net over and over at the least cost.
#ifndef PORTAFILTER_CORE_PLANNED_NET_H_
#define PORTAFILTER_CORE_PLANNED_NET_H_

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/cuda/recording.h"
#include "core/net_analysis.h"
#include "core/operator_instance.h"
#include "core/workspace.h"

namespace portafilter {

// Like Net, but only the inputs and the outputs (see OutputsOf) are in the
// workspace. The other blobs share one block of memory, by liveness. One thread
// at a time may use it. The registry and the workspace must outlive it.
class PlannedNet {
 public:
  struct Options {
    Device device;
    // On a GPU, replay the net as a CUDA graph for as long as the workspace's
    // blobs keep their shapes and addresses. Every operator must only queue
    // work, and the same work on each run.
    bool replay = false;
  };

  // Is told the index of each operator, once its work is queued.
  using Observer = std::function<Status(size_t)>;

  static StatusOr<std::unique_ptr<PlannedNet>> Create(const Registry& registry,
                                                      NetDef def,
                                                      Workspace& workspace,
                                                      const Options& options);

  // Plans for the inputs' present shapes, if they have changed. Run does too.
  Status Plan(Stream stream = nullptr);

  // Stops at the first error. With an observer, nothing is replayed.
  Status Run(Stream stream = nullptr, const Observer& observer = nullptr);

  // As last planned. After an error each blob has memory of its own, and the
  // net still runs if its operators can.
  const StatusOr<std::vector<InferredOperator>>& operators() const {
    return operators_;
  }
  // Of the intermediate blobs.
  size_t shared_bytes() const { return arena_.defined() ? arena_.bytes() : 0; }
  // Whether the last run was a replay.
  bool replayed() const { return replayed_; }

 private:
  struct Step {
    OperatorInstance instance;
    std::vector<const Tensor*> inputs;
    std::vector<Tensor*> outputs;
  };

  // A blob of the workspace, as the last run left it.
  struct Watched {
    const Tensor* tensor;
    TensorSpec spec;
    const void* data = nullptr;
    Device device;
  };

  PlannedNet(const Registry& registry, Workspace& workspace,
             const Options& options)
      : registry_(registry), workspace_(workspace), options_(options) {}

  bool IsAsLastRunLeftIt() const;
  Status PlaceBlobs();
  Status RunSteps(Stream stream, const Observer& observer);
  StatusOr<bool> TryReplay(Stream stream);

  const Registry& registry_;
  Workspace& workspace_;
  Options options_;
  std::shared_ptr<const NetDef> def_;
  NetInputs inputs_;
  std::set<std::string> kept_;  // The blobs that are in the workspace.
  std::vector<Step> steps_;

  bool planned_ = false;
  BlobSpecs planned_for_;
  StatusOr<std::vector<InferredOperator>> operators_ =
      NotFound("the net has not been planned");
  Tensor arena_;
  std::vector<Tensor> buffers_;
  std::map<std::string, Tensor> unshared_;

  std::vector<Watched> watched_;
  // Whether a run has gone through with this plan, and left the inputs' shapes.
  bool warm_ = false;
  QueueWork recording_;
  bool replayed_ = false;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_PLANNED_NET_H_
