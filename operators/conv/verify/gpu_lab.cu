#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "core/cuda/event.h"
#include "core/cuda/launch.h"
#include "core/median.h"
#include "operators/conv/verify/gpu_lab.h"
#include "operators/conv/verify/problem_tensors.h"
#include "operators/conv/verify/sampled_reference.h"

namespace portafilter {
namespace {

// Keeps the GPU busy while the host queues the runs, so that a short kernel's
// time is not that of its launch.
__global__ void Stall(int64_t cycles) {
  const int64_t start = clock64();
  while (clock64() - start < cycles) {
  }
}

class GpuTrial final : public ConvTrial {
 public:
  GpuTrial(const Context& context, ConvRequest request, ProblemTensors tensors,
           SampledReference reference)
      : context_(context),
        request_(std::move(request)),
        tensors_(std::move(tensors)),
        reference_(std::move(reference)) {}

  Status Verify(const ConvPlan& plan) override {
    PF_RETURN_IF_ERROR(FitWorkspace(plan));
    PF_RETURN_IF_ERROR(workspace_->Poison());
    PF_RETURN_IF_ERROR(tensors_.ResetResults());
    PF_RETURN_IF_ERROR(Run(plan));
    const Status verdict = Inspect();
    // A plan that writes out of bounds may have hit the inputs too.
    if (!verdict.ok()) PF_RETURN_IF_ERROR(tensors_.Reset());
    if (!verdict.ok() || request_.problem.activation == Activation::kIdentity) {
      return verdict;
    }
    return CheckKeepsNan(plan);
  }

  StatusOr<double> Microseconds(const ConvPlan& plan, int runs) override {
    constexpr int64_t kCyclesToQueueARun = 80'000;
    if (!workspace_ || workspace_->bytes() < plan.workspace_bytes) {
      PF_RETURN_IF_ERROR(FitWorkspace(plan));
    }
    while (std::ssize(events_) <= runs) {
      PF_ASSIGN_OR_RETURN(TimingEvent event, TimingEvent::Create());
      events_.push_back(std::move(event));
    }
    PF_RETURN_IF_ERROR(
        Launch(Stall, {1, 1}, context_.stream, runs * kCyclesToQueueARun));
    PF_RETURN_IF_ERROR(events_[0].Record(context_.stream));
    for (int run = 1; run <= runs; ++run) {
      PF_RETURN_IF_ERROR(Run(plan));
      PF_RETURN_IF_ERROR(events_[run].Record(context_.stream));
    }
    std::vector<double> times(runs);
    for (int run = 0; run < runs; ++run) {
      PF_ASSIGN_OR_RETURN(times[run],
                          events_[run + 1].MicrosecondsSince(events_[run]));
    }
    return Median(times);
  }

 private:
  // Exactly the plan's size, so that the guard follows its last byte.
  Status FitWorkspace(const ConvPlan& plan) {
    if (workspace_ && workspace_->Resize(plan.workspace_bytes)) {
      return OkStatus();
    }
    workspace_.reset();
    PF_ASSIGN_OR_RETURN(
        workspace_, GuardedBuffer::Create(context_, "the workspace",
                                          plan.workspace_bytes, kMaxAlignment));
    return OkStatus();
  }

  Status Run(const ConvPlan& plan) const {
    return plan.run(tensors_.buffers(),
                    {context_.stream, request_.cudnn, workspace_->data()});
  }

  // Whether some window holds more than padding.
  bool MeetsX() const {
    return std::ranges::all_of(
        request_.problem.geometry.axes, [](const ConvAxis& axis) {
          for (int64_t tap = 0; tap < axis.kernel; ++tap) {
            const int64_t first = std::max<int64_t>(
                0, -FloorDiv(axis.source(0, tap), axis.stride));
            if (first < axis.out && axis.source(first, tap) < axis.in)
              return true;
          }
          return false;
        });
  }

  // The usual maximum of a NaN and zero is zero.
  Status CheckKeepsNan(const ConvPlan& plan) const {
    PF_RETURN_IF_ERROR(tensors_.SetFilter(/*to_nan=*/true));
    const Status ran = Run(plan);
    PF_RETURN_IF_ERROR(tensors_.SetFilter(/*to_nan=*/false));
    PF_RETURN_IF_ERROR(ran);
    PF_ASSIGN_OR_RETURN(const bool hidden, reference_.OutputIsFinite());
    return hidden && MeetsX() ? Unsupported("its activation hides a NaN")
                              : OkStatus();
  }

  Status Inspect() const {
    PF_RETURN_IF_ERROR(workspace_->CheckGuards());
    PF_RETURN_IF_ERROR(tensors_.CheckGuards());
    return reference_.Check(request_.policy).status();
  }

  Context context_;
  ConvRequest request_;
  ProblemTensors tensors_;
  SampledReference reference_;
  std::optional<GuardedBuffer> workspace_;
  std::vector<TimingEvent> events_;
};

}  // namespace

StatusOr<std::unique_ptr<ConvTrial>> GpuLab::Prepare(
    const ConvRequest& request) {
  PF_ASSIGN_OR_RETURN(ProblemTensors tensors,
                      ProblemTensors::Create(context_, request.problem, 0));
  PF_ASSIGN_OR_RETURN(
      SampledReference reference,
      SampledReference::Create(context_, request.problem, tensors.buffers()));
  return std::make_unique<GpuTrial>(context_, request, std::move(tensors),
                                    std::move(reference));
}

double GpuLab::Seconds() {
  return std::chrono::duration<double>(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

}  // namespace portafilter
