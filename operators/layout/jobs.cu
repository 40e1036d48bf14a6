#include "operators/common/cuda_backend.h"
#include "operators/layout/jobs.h"

namespace portafilter {

template Status RunOnCuda(const GatherJob&, Stream);
template Status RunOnCuda(const ResizeJob&, Stream);

}  // namespace portafilter
