#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "core/cuda/event.h"
#include "core/cuda/launch.h"
#include "core/median.h"
#include "operators/conv/verify/exact_check.h"
#include "operators/conv/verify/gpu_lab.h"

namespace portafilter {
namespace {

// Keeps the GPU busy while the host queues the runs, so that a short kernel's
// time is not that of its launch.
__global__ void Stall(int64_t cycles) {
  const int64_t start = clock64();
  while (clock64() - start < cycles) {
  }
}

double Now() {
  return std::chrono::duration<double>(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

// Queueing takes microseconds, unless the driver has to load or assemble code.
// Then the time goes to `loading_seconds`.
template <typename Body>
auto NoteLoading(double& loading_seconds, const Body& queue) {
  constexpr double kSecondsToQueue = 0.02;
  const double start = Now();
  auto result = queue();
  loading_seconds += std::max(0.0, Now() - start - kSecondsToQueue);
  return result;
}

class GpuTrial final : public ConvTrial {
 public:
  GpuTrial(const Context& context, ExactCheck check, double& loading_seconds)
      : context_(context),
        check_(std::move(check)),
        loading_seconds_(loading_seconds) {}

  Status Verify(const ConvPlan& plan) override {
    ConvPlan noted = plan;
    noted.run = [&](const ConvBuffers& buffers, const ConvLaunch& launch) {
      return NoteLoading(loading_seconds_,
                         [&] { return plan.run(buffers, launch); });
    };
    return check_.Verify(noted);
  }

  StatusOr<double> Microseconds(const ConvPlan& plan, int runs) override {
    constexpr int64_t kCyclesToQueueARun = 80'000;
    PF_RETURN_IF_ERROR(check_.Reserve(plan));
    PF_ASSIGN_OR_RETURN(const std::byte* packed, check_.Pack(plan));
    while (std::ssize(events_) <= runs) {
      PF_ASSIGN_OR_RETURN(TimingEvent event, TimingEvent::Create());
      events_.push_back(std::move(event));
    }
    PF_RETURN_IF_ERROR(NoteLoading(loading_seconds_,
                                   [&] { return check_.Run(plan, packed); }));
    PF_RETURN_IF_ERROR(
        Launch(Stall, {1, 1}, context_.stream, runs * kCyclesToQueueARun));
    PF_RETURN_IF_ERROR(events_[0].Record(context_.stream));
    for (int run = 1; run <= runs; ++run) {
      PF_RETURN_IF_ERROR(check_.Run(plan, packed));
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
  Context context_;
  ExactCheck check_;
  double& loading_seconds_;
  std::vector<TimingEvent> events_;
};

}  // namespace

StatusOr<std::unique_ptr<ConvTrial>> GpuLab::Prepare(
    const ConvRequest& request) {
  PF_ASSIGN_OR_RETURN(ExactCheck check, NoteLoading(loading_seconds_, [&] {
                        return ExactCheck::Create(context_, request);
                      }));
  return std::make_unique<GpuTrial>(context_, std::move(check),
                                    loading_seconds_);
}

double GpuLab::Seconds() { return Now() - loading_seconds_; }

}  // namespace portafilter
