// Takes the place of recording.cc in a build without the CUDA toolkit.
#include "core/cuda/recording.h"
#include "core/cuda/runtime.h"

namespace portafilter {

StatusOr<QueueWork> Record(const QueueWork& /*work*/) {
  return QueryCuda().status();
}

StatusOr<bool> IsBeingRecorded(Stream /*stream*/) {
  return QueryCuda().status();
}

Status RecordBranches(Stream /*stream*/, const std::function<Status()>& /*one*/,
                      const std::function<Status()>& /*other*/) {
  return QueryCuda().status();
}

}  // namespace portafilter
