// Runs convolutions on a GPU: finds the plan, lends it a workspace, queues it.
#ifndef PORTAFILTER_OPERATORS_CONV_GPU_CONV_H_
#define PORTAFILTER_OPERATORS_CONV_GPU_CONV_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "core/device.h"
#include "core/status.h"
#include "operators/conv/packed_filter.h"
#include "operators/conv/policy.h"
#include "operators/conv/problem.h"
#include "operators/conv/selection/selector.h"

namespace portafilter {

// The selector of this process, with every GPU solver and the tuning file.
ConvSelector& GpuSelector();

// Later plans come from a selector with that file. Empty means none.
void SetGpuTuningFile(const std::string& path);

// This thread drops its plans now, and each other one at its next convolution.
void DropGpuPlans();

// One operator's way to the GPU. One thread at a time may use it, with the
// context's device current. Plans are kept in a bounded cache of each thread.
class GpuConv {
 public:
  explicit GpuConv(ConvPolicy policy, int cudnn_state = 0)
      : policy_(std::move(policy)), cudnn_state_(cudnn_state) {}

  // Once a problem has run, this neither allocates nor waits. It may be
  // captured in a CUDA graph, and then neither searches nor checks a plan.
  Status Run(const Context& context, const ConvProblem& problem,
             const ConvBuffers& buffers);

  // The plan that Run would use, checked. Searches if the policy says so.
  StatusOr<std::shared_ptr<const Selection>> Prepare(
      const Context& context, const ConvProblem& problem);

  // What the selector is asked for that problem on this thread.
  StatusOr<ConvRequest> RequestFor(const Context& context,
                                   const ConvProblem& problem) const;

 private:
  // Spares the next run the look-up in the thread's cache.
  struct LastPlan {
    uint64_t thread = 0;
    uint64_t epoch = 0;
    int device = 0;
    ConvProblem problem;
    std::weak_ptr<const Selection> selection;
  };

  StatusOr<std::shared_ptr<const Selection>> Find(const Context& context,
                                                  const ConvProblem& problem,
                                                  bool capturing);
  StatusOr<Selection> SelectWithinMemory(const Context& context,
                                         ConvRequest request,
                                         bool capturing) const;
  Status Queue(const Context& context, const ConvProblem& problem,
               const ConvBuffers& buffers);

  ConvPolicy policy_;
  int cudnn_state_;
  LastPlan last_;
  PackedFilter packed_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_GPU_CONV_H_
