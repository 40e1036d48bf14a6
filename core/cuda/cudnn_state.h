// A cuDNN handle and the workspace memory that goes with it.
#ifndef PORTAFILTER_CORE_CUDA_CUDNN_STATE_H_
#define PORTAFILTER_CORE_CUDA_CUDNN_STATE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "core/cuda/capture.h"
#include "core/device.h"
#include "core/status.h"

struct cudnnContext;

namespace portafilter {

// Belongs to one thread, device and `cudnn_state` index, and is freed when the
// thread ends. Work goes on the caller's stream, not on one of its own.
class CuDNNState {
 public:
  // This thread's state, made on first use. `device` must be current.
  static StatusOr<CuDNNState*> Get(int device, int index);

  // The shared buffers of all threads: their total size, and freeing them.
  static size_t AllWorkspaceBytes();
  static Status FreeAllWorkspaces();

  // Does now what the thread's end would.
  static void DestroyThoseOfThisThread();

  ~CuDNNState();

  // The handle, set to queue its work on `stream`.
  StatusOr<cudnnContext*> HandleFor(Stream stream);

  // It may be set to any stream.
  cudnnContext* handle() const { return handle_; }

  // Calls body(workspace) with at least `bytes`, for work queued on `stream`.
  // The buffer grows on demand, and two streams never use it at once. A capture
  // gets a buffer of its own, which lives as long as its graph. Where the host
  // has an allocator, the memory is instead borrowed from it for the call.
  template <typename Body>
  Status WithWorkspace(size_t bytes, Stream stream, const Capture& capture,
                       const Body& body) {
    if (bytes == 0) return body(nullptr);
    if (HostAllocates()) {
      PF_ASSIGN_OR_RETURN(const std::shared_ptr<void> lent, Allocate(bytes));
      return body(static_cast<std::byte*>(lent.get()));
    }
    if (capture.active()) {
      PF_ASSIGN_OR_RETURN(std::byte * own, Captured(bytes, stream, capture));
      return body(own);
    }
    const std::lock_guard lock(workspace_mutex_);
    PF_RETURN_IF_ERROR(Acquire(bytes, stream));
    const Status status = body(static_cast<std::byte*>(workspace_.get()));
    const Status released = Release(stream);
    return status.ok() ? released : status;
  }

  // Grows the shared buffer ahead of its use, or sees that the host has room.
  Status Reserve(size_t bytes);

  size_t workspace_bytes() const { return workspace_bytes_; }

 private:
  struct CapturedBuffer {
    uint64_t capture_id = 0;
    Stream stream = nullptr;
    size_t bytes = 0;
    std::byte* memory = nullptr;  // The graph owns it.
  };

  explicit CuDNNState(int device);

  bool HostAllocates() const;
  StatusOr<std::shared_ptr<void>> Allocate(size_t bytes) const;
  Status Grow(size_t bytes);
  Status Acquire(size_t bytes, Stream stream);
  Status Release(Stream stream);
  StatusOr<std::byte*> Captured(size_t bytes, Stream stream,
                                const Capture& capture);

  const int device_;
  cudnnContext* handle_ = nullptr;

  // Contended only by FreeAllWorkspaces.
  std::mutex workspace_mutex_;
  std::shared_ptr<void> workspace_;
  std::atomic<size_t> workspace_bytes_ = 0;
  // Follows the last use of the workspace. Unlike a stream's address, its id
  // is never reused.
  cudaEvent_t last_use_ = nullptr;
  uint64_t last_stream_id_ = 0;

  CapturedBuffer captured_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_CUDNN_STATE_H_
