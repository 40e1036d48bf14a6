// Living with CUDA graph capture.
#ifndef PORTAFILTER_CORE_CUDA_CAPTURE_H_
#define PORTAFILTER_CORE_CUDA_CAPTURE_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "core/device.h"
#include "core/status.h"

namespace portafilter {

struct Capture {
  bool active() const { return graph != nullptr; }

  cudaGraph_t graph = nullptr;
  uint64_t id = 0;
};

// The capture that `stream` is part of, if any.
StatusOr<Capture> CaptureOf(Stream stream);

// The nodes that a capture's next work will follow.
struct CaptureFrontier {
  // The stream must be part of a capture.
  static StatusOr<CaptureFrontier> Of(Stream stream);

  Status Apply(Stream stream, cudaStreamUpdateCaptureDependenciesFlags how);

  std::vector<cudaGraphNode_t> nodes;
  std::vector<cudaGraphEdgeData> edges;
};

// Keeps `object` alive until the graph, and every executable graph made from
// it, is destroyed and has finished running.
Status PinToGraph(const Capture& capture, std::shared_ptr<const void> object);

// Lets go of what destroyed graphs had pinned. CUDA forbids that in its own
// callback, and so does a capture. Costs nothing when there is none.
void ReleaseUnpinned();

// While it lives, this thread may allocate and load code without breaking a
// capture, its own or another thread's.
class AllowUncapturedCalls {
 public:
  AllowUncapturedCalls();
  ~AllowUncapturedCalls();
  AllowUncapturedCalls(const AllowUncapturedCalls&) = delete;
  AllowUncapturedCalls& operator=(const AllowUncapturedCalls&) = delete;

 private:
  void Exchange();

  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_CAPTURE_H_
