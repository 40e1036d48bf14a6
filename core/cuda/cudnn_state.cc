#include "core/cuda/cudnn_state.h"

#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "core/cuda/check.h"
#include "core/cuda/cudnn_library.h"
#include "core/cuda/runtime.h"
#include "core/host_allocator.h"
#include "core/thread_owned.h"
#include "glog/logging.h"

namespace portafilter {
namespace {

// By device and index.
auto& StatesOfThisThread() {
  using States = std::map<std::pair<int, int>, std::unique_ptr<CuDNNState>>;
  thread_local ThreadOwned<States> states;
  return *states;
}

struct AllStates {
  std::mutex mutex;
  std::set<CuDNNState*> states;
};

AllStates& All() {
  static auto* const all = new AllStates;
  return *all;
}

}  // namespace

StatusOr<CuDNNState*> CuDNNState::Get(int device, int index) {
  std::unique_ptr<CuDNNState>& state = StatesOfThisThread()[{device, index}];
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

size_t CuDNNState::AllWorkspaceBytes() {
  const std::lock_guard lock(All().mutex);
  size_t bytes = 0;
  for (const CuDNNState* state : All().states) bytes += state->workspace_bytes_;
  return bytes;
}

Status CuDNNState::FreeAllWorkspaces() {
  const std::lock_guard lock(All().mutex);
  for (CuDNNState* state : All().states) {
    PF_RETURN_IF_ERROR(OnDevice(Device::Cuda(state->device_), [&] {
      const AllowUncapturedCalls allow;
      const std::lock_guard unused_meanwhile(state->workspace_mutex_);
      state->workspace_.reset();
      state->workspace_bytes_ = 0;
      return OkStatus();
    }));
  }
  return OkStatus();
}

void CuDNNState::DestroyThoseOfThisThread() { StatesOfThisThread().clear(); }

CuDNNState::CuDNNState(int device) : device_(device) {
  const std::lock_guard lock(All().mutex);
  All().states.insert(this);
}

CuDNNState::~CuDNNState() {
  {
    const std::lock_guard lock(All().mutex);
    All().states.erase(this);
  }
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

bool CuDNNState::HostAllocates() const {
  return HostAllocatorScope::For(Device::Cuda(device_)) != nullptr;
}

StatusOr<std::shared_ptr<void>> CuDNNState::Allocate(size_t bytes) const {
  return CudaRuntime().Allocate(device_, bytes);
}

Status CuDNNState::Reserve(size_t bytes) {
  if (bytes > 0 && HostAllocates()) return Allocate(bytes).status();
  const std::lock_guard lock(workspace_mutex_);
  return Grow(bytes);
}

Status CuDNNState::Grow(size_t bytes) {
  if (bytes <= workspace_bytes_) return OkStatus();
  const AllowUncapturedCalls allow;
  // Freeing first lowers the peak. It waits for the work that uses the buffer.
  workspace_.reset();
  workspace_bytes_ = 0;
  PF_ASSIGN_OR_RETURN(workspace_, Allocate(bytes));
  workspace_bytes_ = bytes;
  return OkStatus();
}

Status CuDNNState::Acquire(size_t bytes, Stream stream) {
  PF_RETURN_IF_ERROR(Grow(bytes));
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
    PF_ASSIGN_OR_RETURN(const std::shared_ptr<void> memory, Allocate(bytes));
    PF_RETURN_IF_ERROR(PinToGraph(capture, memory));
    captured_ = {capture.id, stream, bytes,
                 static_cast<std::byte*>(memory.get())};
  }
  return captured_.memory;
}

}  // namespace portafilter
