// Streams and graphs of our own, for recording, tools and tests. Operators work
// on their caller's stream.
#ifndef PORTAFILTER_CORE_CUDA_STREAM_H_
#define PORTAFILTER_CORE_CUDA_STREAM_H_

#include <cuda_runtime_api.h>

#include <memory>

#include "core/cuda/check.h"
#include "core/cuda/event.h"

namespace portafilter {

inline StatusOr<std::shared_ptr<CUstream_st>> CreateStream() {
  cudaStream_t stream = nullptr;
  PF_RETURN_IF_ERROR(
      PF_CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking));
  return OwnCudaHandle(stream, cudaStreamDestroy);
}

// What `body` queues on `stream`, as a graph for cudaGraphLaunch.
template <typename Body>
StatusOr<std::shared_ptr<CUgraphExec_st>> CaptureGraph(
    Stream stream, const Body& body,
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
  PF_RETURN_IF_ERROR(PF_CUDA(cudaStreamBeginCapture, stream, mode));
  const Status queued = CatchExceptions(body);
  cudaGraph_t graph = nullptr;
  const Status ended = PF_CUDA(cudaStreamEndCapture, stream, &graph);
  if (!ended.ok()) return queued.ok() ? ended : queued;
  const auto owned = OwnCudaHandle(graph, cudaGraphDestroy);
  if (!queued.ok()) return queued;
  cudaGraphExec_t executable = nullptr;
  PF_RETURN_IF_ERROR(
      PF_CUDA(cudaGraphInstantiateWithFlags, &executable, graph, 0));
  return OwnCudaHandle(executable, cudaGraphExecDestroy);
}

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_STREAM_H_
