#include "operators/common/cuda_backend.h"
#include "operators/reduction/jobs.h"
#include "operators/reduction/running_sum_job.h"

namespace portafilter {

template Status RunOnCuda(const ArgJob&, Stream);
template Status RunOnCuda(const ReduceJob&, Stream);
template Status RunOnCuda(const RunningSumJob&, Stream);

}  // namespace portafilter
