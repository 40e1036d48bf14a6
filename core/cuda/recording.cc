#include "core/cuda/recording.h"

#include "core/cuda/capture.h"
#include "core/cuda/stream.h"

namespace portafilter {

StatusOr<QueueWork> Record(const QueueWork& work) {
  // The caller's stream may be the default one, which cannot be captured.
  PF_ASSIGN_OR_RETURN(const auto own, CreateStream());
  PF_ASSIGN_OR_RETURN(const auto graph,
                      CaptureGraph(
                          own.get(), [&] { return work(own.get()); },
                          cudaStreamCaptureModeThreadLocal));
  return QueueWork([graph](Stream stream) {
    return PF_CUDA(cudaGraphLaunch, graph.get(), stream);
  });
}

StatusOr<bool> IsBeingRecorded(Stream stream) {
  PF_ASSIGN_OR_RETURN(const Capture capture, CaptureOf(stream));
  return capture.active();
}

Status RecordBranches(Stream stream, const std::function<Status()>& one,
                      const std::function<Status()>& other) {
  PF_ASSIGN_OR_RETURN(CaptureFrontier before, CaptureFrontier::Of(stream));
  PF_RETURN_IF_ERROR(one());
  PF_ASSIGN_OR_RETURN(CaptureFrontier after_one, CaptureFrontier::Of(stream));
  PF_RETURN_IF_ERROR(before.Apply(stream, cudaStreamSetCaptureDependencies));
  const Status queued = other();
  // Even after a failure, since a capture with a loose end cannot be ended.
  const Status joined =
      after_one.Apply(stream, cudaStreamAddCaptureDependencies);
  return queued.ok() ? joined : queued;
}

}  // namespace portafilter
