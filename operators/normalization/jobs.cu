#include "operators/common/cuda_backend.h"
#include "operators/normalization/lrn_jobs.h"
#include "operators/normalization/scaling_gradient_jobs.h"
#include "operators/normalization/scaling_jobs.h"

namespace portafilter {

template Status RunOnCuda(const LrnJob&, Stream);
template Status RunOnCuda(const LrnGradientJob&, Stream);
template Status RunOnCuda(const ScalingJob&, Stream);
template Status RunOnCuda(const ScalingGradientJob&, Stream);

}  // namespace portafilter
