#include "operators/arithmetic/jobs.h"
#include "operators/common/cuda_backend.h"

namespace portafilter {

template Status RunOnCuda(const BinaryJob<Plus>&, Stream);
template Status RunOnCuda(const SumJob&, Stream);

}  // namespace portafilter
