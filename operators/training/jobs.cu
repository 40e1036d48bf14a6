#include "operators/common/cuda_backend.h"
#include "operators/training/loss_jobs.h"
#include "operators/training/update_jobs.h"

namespace portafilter {

template Status RunOnCuda(const LossJob&, Stream);
template Status RunOnCuda(const LossGradientJob&, Stream);
template Status RunOnCuda(const MomentumJob&, Stream);
template Status RunOnCuda(const WeightedSumJob&, Stream);

}  // namespace portafilter
