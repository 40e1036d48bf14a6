#include "operators/activation/dropout_job.h"
#include "operators/activation/pointwise_jobs.h"
#include "operators/activation/softmax_jobs.h"
#include "operators/common/cuda_backend.h"

namespace portafilter {

template Status RunOnCuda(const DropoutJob&, Stream);
template Status RunOnCuda(const PointwiseJob<ReluFunction>&, Stream);
template Status RunOnCuda(const PointwiseJob<LeakyReluFunction>&, Stream);
template Status RunOnCuda(const PointwiseJob<ClipFunction>&, Stream);
template Status RunOnCuda(const PointwiseJob<SigmoidFunction>&, Stream);
template Status RunOnCuda(const PointwiseJob<TanhFunction>&, Stream);
template Status RunOnCuda(const PointwiseJob<HardSigmoidFunction>&, Stream);
template Status RunOnCuda(const PointwiseJob<ErfFunction>&, Stream);
template Status RunOnCuda(const PointwiseJob<TabledFunction>&, Stream);
template Status RunOnCuda(const SoftmaxJob&, Stream);

}  // namespace portafilter
