#include "operators/common/array_jobs.h"
#include "operators/common/cuda_backend.h"

namespace portafilter {

template Status RunOnCuda(const CopyRowsJob&, Stream);
template Status RunOnCuda(const SumAxesJob&, Stream);

}  // namespace portafilter
