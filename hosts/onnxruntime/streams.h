// CUDA's streams and events, as ONNX Runtime sees them.
#ifndef PORTAFILTER_HOSTS_ONNXRUNTIME_STREAMS_H_
#define PORTAFILTER_HOSTS_ONNXRUNTIME_STREAMS_H_

#include <memory>
#include <optional>

#include "hosts/onnxruntime/allocator.h"
#include "hosts/onnxruntime/api.h"
#include "hosts/onnxruntime/gpu.h"

namespace portafilter::ort {

class Event {
 public:
  explicit Event(std::shared_ptr<Gpu> gpu);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  void Record(Gpu::Stream stream) { gpu_->Record(handle_, stream); }
  void WaitOnStream(Gpu::Stream stream) { gpu_->WaitOnStream(handle_, stream); }
  void WaitOnHost() { gpu_->WaitOnHost(handle_); }

 private:
  std::shared_ptr<Gpu> gpu_;
  Gpu::Event handle_;
};

// Wraps the caller's stream, or else a new one. The runtime owns the result.
OrtSyncStreamImpl* NewStream(std::shared_ptr<Allocator> allocator,
                             std::optional<Gpu::Stream> borrowed);

}  // namespace portafilter::ort

#endif  // PORTAFILTER_HOSTS_ONNXRUNTIME_STREAMS_H_
