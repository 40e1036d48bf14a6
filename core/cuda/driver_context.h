// The driver's contexts. The CUDA runtime follows the one that is current, but
// cannot itself leave a thread with none, or with one that the host made.
#ifndef PORTAFILTER_CORE_CUDA_DRIVER_CONTEXT_H_
#define PORTAFILTER_CORE_CUDA_DRIVER_CONTEXT_H_

#include "core/status.h"

// CUDA's own name for what a CUcontext points to.
struct CUctx_st;

namespace portafilter {

using DriverContext = CUctx_st*;

// Any thread may call these, once QueryCuda has found a GPU.

// Makes `context` the thread's, and returns the last. Either may be null.
StatusOr<DriverContext> ExchangeContext(DriverContext context);

// The one that the runtime uses for GPU `index`. It stays open from now on.
StatusOr<DriverContext> PrimaryContext(int index);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_DRIVER_CONTEXT_H_
