#include "operators/common/cuda_backend.h"
#include "operators/training/loss_jobs.h"
#include "operators/training/objective_jobs.h"
#include "operators/training/schedule_jobs.h"
#include "operators/training/update_jobs.h"

namespace portafilter {

template Status RunOnCuda(const AdamJob&, Stream);
template Status RunOnCuda(const CountJob&, Stream);
template Status RunOnCuda(const CrossEntropyJob&, Stream);
template Status RunOnCuda(const CrossEntropyGradientJob&, Stream);
template Status RunOnCuda(const DistanceJob&, Stream);
template Status RunOnCuda(const DistanceGradientJob&, Stream);
template Status RunOnCuda(const HitsJob&, Stream);
template Status RunOnCuda(const LearningRateJob&, Stream);
template Status RunOnCuda(const MeanJob&, Stream);
template Status RunOnCuda(const MeanGradientJob&, Stream);
template Status RunOnCuda(const LossJob&, Stream);
template Status RunOnCuda(const LossGradientJob&, Stream);
template Status RunOnCuda(const MomentumJob&, Stream);
template Status RunOnCuda(const WeightedSumJob&, Stream);

}  // namespace portafilter
