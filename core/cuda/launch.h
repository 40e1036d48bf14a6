// Launches kernels and checks the launch. For .cu files.
#ifndef PORTAFILTER_CORE_CUDA_LAUNCH_H_
#define PORTAFILTER_CORE_CUDA_LAUNCH_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/cuda/check.h"
#include "core/cuda/ptx.h"
#include "core/device.h"
#include "core/host_device.h"
#include "core/status.h"

namespace portafilter {

struct LaunchShape {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  bool starts_early = false;  // See LaunchEarly.
};

// Whether this device's code of the kernel has WaitForEarlierKernel in it.
inline StatusOr<bool> CanWait(const void* kernel, int device) {
  constexpr int kSincePtx = 90;
  struct Answer {
    const void* kernel;
    int device;
    bool can_wait;
  };
  // Asking costs as much as a launch.
  thread_local std::array<Answer, 509> answers = {};
  Answer& answer =
      answers[(reinterpret_cast<uintptr_t>(kernel) + device) % answers.size()];
  if (answer.kernel != kernel || answer.device != device) {
    cudaFuncAttributes attributes = {};
    PF_RETURN_IF_ERROR(PF_CUDA(cudaFuncGetAttributes, &attributes, kernel));
    answer = {kernel, device, attributes.ptxVersion >= kSincePtx};
  }
  return answer.can_wait;
}

// Queues `kernel` on `stream`. Does nothing for an empty grid.
template <typename... Parameters, typename... Values>
Status Launch(void (*kernel)(Parameters...), const LaunchShape& shape,
              Stream stream, const Values&... values) {
  constexpr size_t kSharedBytesByDefault = size_t{48} << 10;
  if (shape.grid.x == 0 || shape.grid.y == 0 || shape.grid.z == 0) {
    return OkStatus();
  }
  int device = 0;
  PF_RETURN_IF_ERROR(PF_CUDA(cudaGetDevice, &device));
  bool starts_early = false;
  if (shape.starts_early) {
    PF_ASSIGN_OR_RETURN(starts_early,
                        CanWait(reinterpret_cast<const void*>(kernel), device));
  }
  if (shape.shared_bytes > kSharedBytesByDefault) {
    // Always the device's maximum, so that threads cannot lower it under each
    // other. Such a kernel may have no static shared memory.
    int most = 0;
    PF_RETURN_IF_ERROR(PF_CUDA(cudaDeviceGetAttribute, &most,
                               cudaDevAttrMaxSharedMemoryPerBlockOptin,
                               device));
    PF_RETURN_IF_ERROR(PF_CUDA(cudaFuncSetAttribute, kernel,
                               cudaFuncAttributeMaxDynamicSharedMemorySize,
                               most));
  }
  cudaLaunchAttribute early = {
      .id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {.gridDim = shape.grid,
                                     .blockDim = shape.block,
                                     .dynamicSmemBytes = shape.shared_bytes,
                                     .stream = stream,
                                     .attrs = &early,
                                     .numAttrs = starts_early ? 1U : 0U};
  return PF_CUDA(cudaLaunchKernelEx, &config, kernel, values...);
}

// Likewise, but the kernel may start while the one before it ends. Its threads
// must call WaitForEarlierKernel before they touch global memory or return.
template <typename Kernel, typename... Values>
Status LaunchEarly(Kernel kernel, LaunchShape shape, Stream stream,
                   const Values&... values) {
  shape.starts_early = true;
  return Launch(kernel, shape, stream, values...);
}

template <typename Body>
__global__ void ForEachIndexKernel(int64_t count, Body body) {
  FollowEarlierKernel();
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count;
       i += step) {
    body(i);
  }
}

// Calls body(i) on the GPU for each i in [0, count), in no order.
template <typename Body>
Status LaunchForEachIndex(int64_t count, Stream stream, const Body& body) {
  constexpr int kThreads = 256;
  constexpr int64_t kMaxBlocks = 1 << 20;
  const auto blocks =
      static_cast<unsigned>(std::min(CeilDiv(count, kThreads), kMaxBlocks));
  return LaunchEarly(ForEachIndexKernel<Body>, {blocks, kThreads}, stream,
                     count, body);
}

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_LAUNCH_H_
