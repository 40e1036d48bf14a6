#include "operators/common/cuda_backend.h"
#include "operators/layout/cast_job.h"
#include "operators/layout/interpolation_job.h"
#include "operators/layout/jobs.h"
#include "operators/layout/swap_job.h"

namespace portafilter {

template Status RunOnCuda(const CastJob&, Stream);
template Status RunOnCuda(const GatherJob&, Stream);
template Status RunOnCuda(const InterpolationJob&, Stream);
template Status RunOnCuda(const NumberCastJob&, Stream);
template Status RunOnCuda(const ResizeJob&, Stream);
template Status RunOnCuda(const SwapJob&, Stream);

}  // namespace portafilter
