#include "hosts/c/copy_job.h"
#include "operators/common/cuda_backend.h"

namespace portafilter {

template Status RunOnCuda(const StridedCopyJob&, Stream);

}  // namespace portafilter
