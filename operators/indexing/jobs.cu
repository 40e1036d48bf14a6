#include "operators/common/cuda_backend.h"
#include "operators/indexing/jobs.h"

namespace portafilter {

template Status RunOnCuda(const RangeJob<double>&, Stream);
template Status RunOnCuda(const RangeJob<int64_t>&, Stream);
template Status RunOnCuda(const RemapJob&, Stream);
template Status RunOnCuda(const ShapeJob&, Stream);

}  // namespace portafilter
