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

}  // namespace portafilter
