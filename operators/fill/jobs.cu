#include "operators/common/cuda_backend.h"
#include "operators/fill/jobs.h"

namespace portafilter {

template Status RunOnCuda(const ConstantFillJob&, Stream);

}  // namespace portafilter
