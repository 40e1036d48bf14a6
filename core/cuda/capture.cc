#include "core/cuda/capture.h"

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "core/cuda/check.h"
#include "glog/logging.h"

namespace portafilter {
namespace {

#if CUDART_VERSION >= 13000
constexpr auto* kGetDependencies = &cudaStreamGetCaptureInfo;
constexpr auto* kUpdateDependencies = &cudaStreamUpdateCaptureDependencies;
#else
constexpr auto* kGetDependencies = &cudaStreamGetCaptureInfo_v3;
constexpr auto* kUpdateDependencies = &cudaStreamUpdateCaptureDependencies_v2;
#endif

using Pinned = std::shared_ptr<const void>;

struct Unpinned {
  std::atomic<bool> any = false;
  std::mutex mutex;
  std::vector<std::unique_ptr<Pinned>> objects;
};

Unpinned& TheUnpinned() {
  static auto* const unpinned = new Unpinned;
  return *unpinned;
}

void Unpin(void* pinned) {
  Unpinned& unpinned = TheUnpinned();
  const std::lock_guard lock(unpinned.mutex);
  unpinned.objects.emplace_back(static_cast<Pinned*>(pinned));
  unpinned.any = true;
}

}  // namespace

StatusOr<Capture> CaptureOf(Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long id = 0;  // NOLINT(google-runtime-int): CUDA's type.
  cudaGraph_t graph = nullptr;
  PF_RETURN_IF_ERROR(
      PF_CUDA(cudaStreamGetCaptureInfo, stream, &status, &id, &graph));
  if (status == cudaStreamCaptureStatusInvalidated) {
    return InternalError("the stream's capture has already failed");
  }
  return status == cudaStreamCaptureStatusActive ? Capture{graph, id}
                                                 : Capture{};
}

StatusOr<CaptureFrontier> CaptureFrontier::Of(Stream stream) {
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
  CaptureFrontier frontier = {{nodes, nodes + count},
                              std::vector<cudaGraphEdgeData>(count)};
  if (edges != nullptr) frontier.edges.assign(edges, edges + count);
  return frontier;
}

Status CaptureFrontier::Apply(Stream stream,
                              cudaStreamUpdateCaptureDependenciesFlags how) {
  return CudaStatus(kUpdateDependencies(stream, nodes.data(), edges.data(),
                                        nodes.size(), how),
                    "cudaStreamUpdateCaptureDependencies");
}

Status PinToGraph(const Capture& capture, std::shared_ptr<const void> object) {
  auto pinned = std::make_unique<Pinned>(std::move(object));
  cudaUserObject_t holder = nullptr;
  PF_RETURN_IF_ERROR(PF_CUDA(cudaUserObjectCreate, &holder, pinned.get(), Unpin,
                             1, cudaUserObjectNoDestructorSync));
  // NOLINTNEXTLINE(bugprone-unused-return-value): Unpin takes it back.
  pinned.release();
  Status status = PF_CUDA(cudaGraphRetainUserObject, capture.graph, holder, 1,
                          cudaGraphUserObjectMove);
  if (!status.ok()) PF_RETURN_IF_ERROR(PF_CUDA(cudaUserObjectRelease, holder));
  return status;
}

void ReleaseUnpinned() {
  Unpinned& unpinned = TheUnpinned();
  if (!unpinned.any) return;
  const AllowUncapturedCalls allow;
  std::vector<std::unique_ptr<Pinned>> objects;
  const std::lock_guard lock(unpinned.mutex);
  objects.swap(unpinned.objects);
  unpinned.any = false;
}

AllowUncapturedCalls::AllowUncapturedCalls() { Exchange(); }
AllowUncapturedCalls::~AllowUncapturedCalls() { Exchange(); }

void AllowUncapturedCalls::Exchange() {
  const Status status = PF_CUDA(cudaThreadExchangeStreamCaptureMode, &mode_);
  LOG_IF(WARNING, !status.ok()) << status;
}

}  // namespace portafilter
