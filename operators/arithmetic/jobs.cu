#include "operators/arithmetic/function_job.h"
#include "operators/arithmetic/jobs.h"
#include "operators/arithmetic/number_job.h"
#include "operators/common/cuda_backend.h"

namespace portafilter {

template Status RunOnCuda(const BinaryJob<Plus>&, Stream);
template Status RunOnCuda(const BinaryJob<Times>&, Stream);
template Status RunOnCuda(const BinaryJob<Rectify>&, Stream);
template Status RunOnCuda(const BinaryJob<Minus>&, Stream);
template Status RunOnCuda(const BinaryJob<Over>&, Stream);
template Status RunOnCuda(const BinaryJob<Power>&, Stream);
template Status RunOnCuda(const BinaryJob<Smaller>&, Stream);
template Status RunOnCuda(const BinaryJob<Larger>&, Stream);
template Status RunOnCuda(const FunctionJob&, Stream);
template Status RunOnCuda(const NumberJob&, Stream);
template Status RunOnCuda(const WhereJob&, Stream);
template Status RunOnCuda(const TermsJob<Times>&, Stream);
template Status RunOnCuda(const TermsJob<SlopeTerm>&, Stream);
template Status RunOnCuda(const RoundJob&, Stream);
template Status RunOnCuda(const RectifyGradientJob&, Stream);
template Status RunOnCuda(const ScaleJob&, Stream);
template Status RunOnCuda(const SumJob&, Stream);

}  // namespace portafilter
