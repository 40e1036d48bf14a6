// Turns CUDA's error codes into Status.
#ifndef PORTAFILTER_CORE_CUDA_CHECK_H_
#define PORTAFILTER_CORE_CUDA_CHECK_H_

#include <cuda_runtime_api.h>

#include "core/status.h"

namespace portafilter {

inline Status CudaStatus(cudaError_t error, const char* call) {
  if (error == cudaSuccess) return OkStatus();
  // Clears the error, or the next launch would report it as its own.
  static_cast<void>(cudaGetLastError());
  return {error == cudaErrorMemoryAllocation ? StatusCode::kOutOfMemory
                                             : StatusCode::kInternal,
          StrCat(call, " failed: ", cudaGetErrorString(error))};
}

}  // namespace portafilter

// PF_CUDA(cudaSetDevice, index) calls the function and yields a Status.
#define PF_CUDA(function, ...) \
  ::portafilter::CudaStatus(function(__VA_ARGS__), #function)

#endif  // PORTAFILTER_CORE_CUDA_CHECK_H_
