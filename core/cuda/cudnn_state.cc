#include "core/cuda/cudnn_state.h"

#include <map>
#include <mutex>
#include <utility>

#include "core/cuda/check.h"
#include "core/cuda/cudnn_library.h"
#include "core/cuda/runtime.h"
#include "glog/logging.h"

namespace portafilter {

StatusOr<CuDNNState*> CuDNNState::Get(int device, int index) {
  thread_local std::map<std::pair<int, int>, std::unique_ptr<CuDNNState>>
      states;
  std::unique_ptr<CuDNNState>& state = states[{device, index}];
  if (state != nullptr) return state.get();

  PF_RETURN_IF_ERROR(CheckUsable(Device::Cuda(device)));
  // cuDNN wants its first handle made before any other thread calls it.
  static auto* const creating = new std::mutex;
  const std::lock_guard lock(*creating);
  const AllowUncapturedCalls allow;
  std::unique_ptr<CuDNNState> made(new CuDNNState(device));
  PF_RETURN_IF_ERROR(PF_CUDA(cudaEventCreateWithFlags, &made->last_use_,
                             cudaEventDisableTiming));
  PF_RETURN_IF_ERROR(PF_CUDNN(cudnnCreate, &made->handle_));
  state = std::move(made);
  return state.get();
}

CuDNNState::~CuDNNState() {
  // Fails only at exit, when the runtime has gone and taken all this with it.
  const Status status = OnDevice(Device::Cuda(device_), [&] {
    const AllowUncapturedCalls allow;
    workspace_.reset();
    if (handle_ != nullptr) PF_RETURN_IF_ERROR(PF_CUDNN(cudnnDestroy, handle_));
    return last_use_ == nullptr ? OkStatus()
                                : PF_CUDA(cudaEventDestroy, last_use_);
  });
  VLOG_IF(1, !status.ok()) << "freeing a CuDNNState: " << status;
}

StatusOr<cudnnContext*> CuDNNState::HandleFor(Stream stream) {
  // A new stream may have a destroyed one's address, so this is never skipped.
  PF_RETURN_IF_ERROR(PF_CUDNN(cudnnSetStream, handle_, stream));
  return handle_;
}

Status CuDNNState::Reserve(size_t bytes) {
  if (bytes <= workspace_bytes_) return OkStatus();
  const AllowUncapturedCalls allow;
  // Freeing first lowers the peak. It waits for the work that uses the buffer.
  workspace_.reset();
  workspace_bytes_ = 0;
  PF_ASSIGN_OR_RETURN(workspace_, CudaRuntime().Allocate(device_, bytes));
  workspace_bytes_ = bytes;
  return OkStatus();
}

Status CuDNNState::Acquire(size_t bytes, Stream stream) {
  PF_RETURN_IF_ERROR(Reserve(bytes));
  unsigned long long id = 0;  // NOLINT(google-runtime-int): CUDA's type.
  PF_RETURN_IF_ERROR(PF_CUDA(cudaStreamGetId, stream, &id));
  if (id == last_stream_id_) return OkStatus();
  PF_RETURN_IF_ERROR(PF_CUDA(cudaStreamWaitEvent, stream, last_use_));
  last_stream_id_ = id;
  return OkStatus();
}

Status CuDNNState::Release(Stream stream) {
  return PF_CUDA(cudaEventRecord, last_use_, stream);
}

StatusOr<std::byte*> CuDNNState::Captured(size_t bytes, Stream stream,
                                          const Capture& capture) {
  if (captured_.capture_id != capture.id || captured_.stream != stream ||
      captured_.bytes < bytes) {
    const AllowUncapturedCalls allow;
    PF_ASSIGN_OR_RETURN(const std::shared_ptr<void> memory,
                        CudaRuntime().Allocate(device_, bytes));
    PF_RETURN_IF_ERROR(PinToGraph(capture, memory));
    captured_ = {capture.id, stream, bytes,
                 static_cast<std::byte*>(memory.get())};
  }
  return captured_.memory;
}

}  // namespace portafilter
