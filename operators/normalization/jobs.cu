#include "operators/common/cuda_backend.h"
#include "operators/normalization/group_norm_jobs.h"
#include "operators/normalization/layer_norm_job.h"
#include "operators/normalization/lrn_jobs.h"
#include "operators/normalization/scaling_gradient_jobs.h"
#include "operators/normalization/scaling_jobs.h"

namespace portafilter {

template Status RunOnCuda(const GroupNormJob&, Stream);
template Status RunOnCuda(const RowNormJob&, Stream);
template Status RunOnCuda(const LrnJob&, Stream);
template Status RunOnCuda(const LrnGradientJob&, Stream);
template Status RunOnCuda(const ScalingJob&, Stream);
template Status RunOnCuda(const ScalingGradientJob&, Stream);

}  // namespace portafilter
