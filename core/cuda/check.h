// Turns CUDA's error codes into Status.
#ifndef PORTAFILTER_CORE_CUDA_CHECK_H_
#define PORTAFILTER_CORE_CUDA_CHECK_H_

#include <cuda_runtime_api.h>

#include "core/status.h"

namespace portafilter {

// A kernel that this build has no usable code for leaves the GPU as it was, so
// another solver may run.
inline bool IsLoadFailure(cudaError_t error) {
  return error == cudaErrorNoKernelImageForDevice ||
         error == cudaErrorUnsupportedPtxVersion ||
         error == cudaErrorInvalidPtx ||
         error == cudaErrorJitCompilerNotFound ||
         error == cudaErrorJitCompilationDisabled;
}

inline Status CudaStatus(cudaError_t error, const char* call) {
  if (error == cudaSuccess) return OkStatus();
  // Clears the error, or the next launch would report it as its own.
  static_cast<void>(cudaGetLastError());
  if (IsLoadFailure(error)) {
    return Unsupported("its kernel cannot load on this GPU (",
                       cudaGetErrorString(error),
                       "); update the driver, or build with this GPU in "
                       "PORTAFILTER_CUDA_ARCHITECTURES");
  }
  return {error == cudaErrorMemoryAllocation ? StatusCode::kOutOfMemory
                                             : StatusCode::kInternal,
          StrCat(call, " failed: ", cudaGetErrorString(error))};
}

}  // namespace portafilter

// PF_CUDA(cudaSetDevice, index) calls the function and yields a Status.
#define PF_CUDA(function, ...) \
  ::portafilter::CudaStatus(function(__VA_ARGS__), #function)

#endif  // PORTAFILTER_CORE_CUDA_CHECK_H_
