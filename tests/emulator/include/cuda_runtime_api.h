// Stands in for CUDA's header when kernels are compiled for the emulator.
#ifndef PORTAFILTER_TESTS_EMULATOR_INCLUDE_CUDA_RUNTIME_API_H_
#define PORTAFILTER_TESTS_EMULATOR_INCLUDE_CUDA_RUNTIME_API_H_

#include <cstring>

#include "tests/emulator/emulator.h"

struct CUstream_st;

// A namespace keeps these apart from the real runtime, which may be linked too.
inline namespace emulated_cuda {

using dim3 = portafilter::emulator::Dim3;

enum cudaError_t {
  cudaSuccess,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration,
  cudaErrorNoKernelImageForDevice,
  cudaErrorUnsupportedPtxVersion,
  cudaErrorInvalidPtx,
  cudaErrorJitCompilerNotFound,
  cudaErrorJitCompilationDisabled,
};
enum cudaDeviceAttr { cudaDevAttrMaxSharedMemoryPerBlockOptin };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };

enum cudaLaunchAttributeID {
  cudaLaunchAttributeProgrammaticStreamSerialization
};
struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  struct {
    int programmaticStreamSerializationAllowed;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  CUstream_st* stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t /*error*/) {
  return "invalid configuration";
}
inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*which*/,
                                          int /*device*/) {
  *value = portafilter::emulator::kMaxSharedBytes;
  return cudaSuccess;
}
template <typename Kernel>
cudaError_t cudaFuncSetAttribute(Kernel /*kernel*/, cudaFuncAttribute /*which*/,
                                 int /*value*/) {
  return cudaSuccess;
}
struct cudaFuncAttributes {
  int ptxVersion;
};
template <typename Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes,
                                  Kernel /*kernel*/) {
  attributes->ptxVersion = 90;
  return cudaSuccess;
}
enum cudaMemcpyKind { cudaMemcpyDeviceToDevice };
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                                   cudaMemcpyKind /*kind*/,
                                   CUstream_st* /*stream*/) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}
inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes,
                                   CUstream_st* /*stream*/) {
  std::memset(to, byte, bytes);
  return cudaSuccess;
}

template <typename... Parameters, typename... Values>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config,
                               void (*kernel)(Parameters...),
                               const Values&... values) {
  namespace emulator = portafilter::emulator;
  emulator::has_waited = false;
  if (!emulator::RunKernel(config->gridDim, config->blockDim,
                           config->dynamicSmemBytes,
                           [&] { kernel(values...); })) {
    return cudaErrorInvalidConfiguration;
  }
  if (config->numAttrs > 0 && !emulator::has_waited) {
    emulator::Fault("a kernel starts early, and never waits");
  }
  return cudaSuccess;
}

}  // namespace emulated_cuda

#endif  // PORTAFILTER_TESTS_EMULATOR_INCLUDE_CUDA_RUNTIME_API_H_
