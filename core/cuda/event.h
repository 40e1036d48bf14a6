// Times work on a stream.
#ifndef PORTAFILTER_CORE_CUDA_EVENT_H_
#define PORTAFILTER_CORE_CUDA_EVENT_H_

#include <cuda_runtime_api.h>

#include <memory>

#include "core/cuda/check.h"
#include "core/device.h"
#include "core/log.h"
#include "core/status.h"

namespace portafilter {

// Owns a CUDA handle that `destroy` frees. A failure there can only be logged.
template <typename Object>
std::shared_ptr<Object> OwnCudaHandle(Object* handle,
                                      cudaError_t (*destroy)(Object*)) {
  return {handle, [destroy](Object* owned) {
            const Status status =
                CudaStatus(destroy(owned), "destroying a CUDA handle");
            if (!status.ok()) WarnOnce(StrCat(status));
          }};
}

class TimingEvent {
 public:
  static StatusOr<TimingEvent> Create() {
    cudaEvent_t event = nullptr;
    PF_RETURN_IF_ERROR(
        PF_CUDA(cudaEventCreateWithFlags, &event, cudaEventDefault));
    TimingEvent result;
    result.event_ = OwnCudaHandle(event, cudaEventDestroy);
    return result;
  }

  Status Record(Stream stream) const {
    return PF_CUDA(cudaEventRecord, event_.get(), stream);
  }

  // Waits for this event.
  StatusOr<double> MicrosecondsSince(const TimingEvent& start) const {
    float milliseconds = 0;
    PF_RETURN_IF_ERROR(PF_CUDA(cudaEventSynchronize, event_.get()));
    PF_RETURN_IF_ERROR(PF_CUDA(cudaEventElapsedTime, &milliseconds,
                               start.event_.get(), event_.get()));
    return 1e3 * milliseconds;
  }

 private:
  TimingEvent() = default;

  std::shared_ptr<CUevent_st> event_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_EVENT_H_
