// GPU work that is recorded once, as a CUDA graph, and then queued in one call.
// Builds without the toolkit too. The device must be current for every call.
#ifndef PORTAFILTER_CORE_CUDA_RECORDING_H_
#define PORTAFILTER_CORE_CUDA_RECORDING_H_

#include <functional>

#include "core/device.h"
#include "core/status.h"

namespace portafilter {

using QueueWork = std::function<Status(Stream)>;

// Calls `work` on a stream that only records. The result queues the same work
// on the same addresses. Other threads may use the GPU meanwhile.
StatusOr<QueueWork> Record(const QueueWork& work);

// Whether the caller is itself recording `stream`.
StatusOr<bool> IsBeingRecorded(Stream stream);

// Adds two branches to the recording of `stream`, which the GPU may run at
// once. So neither may touch what the other writes. Later work follows both.
Status RecordBranches(Stream stream, const std::function<Status()>& one,
                      const std::function<Status()>& other);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_RECORDING_H_
