#include "operators/common/cuda_backend.h"
#include "operators/pool/jobs.h"

namespace portafilter {

template Status RunOnCuda(const PoolJob&, Stream);

}  // namespace portafilter
