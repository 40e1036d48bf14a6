#include "operators/common/cuda_backend.h"
#include "operators/reduction/jobs.h"

namespace portafilter {

template Status RunOnCuda(const ArgJob&, Stream);
template Status RunOnCuda(const ReduceJob&, Stream);

}  // namespace portafilter
