#include "graph/runtime/segment.h"

#include <algorithm>

#include "core/log.h"

namespace portafilter {

Status Segment::LaunchSteps(Stream stream,
                            const std::function<Status()>& after_step) {
  for (Step& step : steps_) {
    PF_RETURN_IF_ERROR(step.instance->Run(step.inputs, step.outputs, stream));
    if (after_step) PF_RETURN_IF_ERROR(after_step());
  }
  return OkStatus();
}

// If that fails, launching the operator gives the error with its name.
bool Segment::SizeResults() {
  const Device device = steps_.front().instance->device();
  return std::ranges::all_of(boundary_->results, [&](const auto& result) {
    const auto& [tensor, spec] = result;
    return tensor->Resize(spec.type, spec.shape, device).ok();
  });
}

void Segment::NotePlacements() {
  placements_.clear();
  for (const Tensor* tensor : boundary_->tensors) {
    placements_.push_back(
        {{tensor->type(), tensor->shape()}, tensor->device(), tensor->data()});
  }
}

bool Segment::IsAsNoted() const {
  return std::ranges::equal(boundary_->tensors, placements_,
                            [](const Tensor* now, const Placement& was) {
                              return now->defined() &&
                                     now->data() == was.data &&
                                     now->device() == was.device &&
                                     now->type() == was.spec.type &&
                                     now->shape() == was.spec.shape;
                            });
}

void Segment::Forget() {
  is_warm_ = false;
  recording_ = nullptr;
}

void Segment::TryToRecord(const Recorder& recorder) {
  StatusOr<QueueWork> recorded =
      recorder.record([&](Stream own) { return LaunchSteps(own, nullptr); });
  if (recorded.ok()) {
    recording_ = *std::move(recorded);
    return;
  }
  WarnOnce(StrCat("operators run without a CUDA graph: ", recorded.status()));
  boundary_.reset();
}

StatusOr<bool> Segment::Run(const Launch& launch) {
  if (launch.recorder == nullptr || !boundary_ || !SizeResults()) {
    PF_RETURN_IF_ERROR(LaunchSteps(launch.stream, launch.after_step));
    return false;
  }
  if (is_warm_ && IsAsNoted()) {
    if (!recording_) TryToRecord(*launch.recorder);
    PF_RETURN_IF_ERROR(recording_ ? recording_(launch.stream)
                                  : LaunchSteps(launch.stream, nullptr));
    return recording_ != nullptr;
  }
  Forget();
  NotePlacements();
  PF_RETURN_IF_ERROR(LaunchSteps(launch.stream, nullptr));
  is_warm_ = IsAsNoted();
  if (is_warm_ && launch.recorder->in_first_run) TryToRecord(*launch.recorder);
  return false;
}

}  // namespace portafilter
