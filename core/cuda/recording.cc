#include "core/cuda/recording.h"

#include <vector>

#include "core/cuda/capture.h"
#include "core/cuda/stream.h"

namespace portafilter {
namespace {

#if CUDART_VERSION >= 13000
constexpr auto* kGetDependencies = &cudaStreamGetCaptureInfo;
constexpr auto* kUpdateDependencies = &cudaStreamUpdateCaptureDependencies;
#else
constexpr auto* kGetDependencies = &cudaStreamGetCaptureInfo_v3;
constexpr auto* kUpdateDependencies = &cudaStreamUpdateCaptureDependencies_v2;
#endif

// The nodes that a recording's next work will follow.
struct Frontier {
  static StatusOr<Frontier> Of(Stream stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    const cudaGraphNode_t* nodes = nullptr;
    const cudaGraphEdgeData* edges = nullptr;
    size_t count = 0;
    PF_RETURN_IF_ERROR(
        CudaStatus(kGetDependencies(stream, &status, nullptr, nullptr, &nodes,
                                    &edges, &count),
                   "cudaStreamGetCaptureInfo"));
    if (status != cudaStreamCaptureStatusActive) {
      return InternalError("the stream is not being captured");
    }
    Frontier frontier = {{nodes, nodes + count},
                         std::vector<cudaGraphEdgeData>(count)};
    if (edges != nullptr) frontier.edges.assign(edges, edges + count);
    return frontier;
  }

  Status Apply(Stream stream, cudaStreamUpdateCaptureDependenciesFlags how) {
    return CudaStatus(kUpdateDependencies(stream, nodes.data(), edges.data(),
                                          nodes.size(), how),
                      "cudaStreamUpdateCaptureDependencies");
  }

  std::vector<cudaGraphNode_t> nodes;
  std::vector<cudaGraphEdgeData> edges;
};

}  // namespace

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
  PF_ASSIGN_OR_RETURN(Frontier before, Frontier::Of(stream));
  PF_RETURN_IF_ERROR(one());
  PF_ASSIGN_OR_RETURN(Frontier after_one, Frontier::Of(stream));
  PF_RETURN_IF_ERROR(before.Apply(stream, cudaStreamSetCaptureDependencies));
  const Status queued = other();
  // Even after a failure, since a capture with a loose end cannot be ended.
  const Status joined =
      after_one.Apply(stream, cudaStreamAddCaptureDependencies);
  return queued.ok() ? joined : queued;
}

}  // namespace portafilter
