// portafilter info
#include <iostream>

#include "core/cuda/runtime.h"
#include "tools/cli/commands.h"

namespace portafilter {
namespace {

void PrintGpus(const CudaInfo& cuda) {
  std::cout << "driver: CUDA " << FormatCudaVersion(cuda.driver_version)
            << "\nruntime: CUDA " << FormatCudaVersion(cuda.runtime_version)
            << "\n";
  int index = 0;
  for (const GpuInfo& gpu : cuda.gpus) {
    std::cout << Device::Cuda(index++) << ": " << gpu.name
              << ", compute capability " << gpu.compute_capability / 10 << "."
              << gpu.compute_capability % 10 << ", " << gpu.multiprocessors
              << " multiprocessors, " << FormatBytes(gpu.memory_bytes) << "\n";
  }
}

Status Info(const Registry& /*registry*/, Words /*words*/) {
  if (const auto& cuda = QueryCuda(); cuda.ok()) {
    PrintGpus(*cuda);
  } else {
    std::cout << "GPU: none (" << cuda.status() << ")\n";
  }
  if (const auto& cudnn = QueryCudnn(); cudnn.ok()) {
    std::cout << "cuDNN: " << FormatCudnnVersion(cudnn->version) << " ("
              << cudnn->path << ")\n";
  } else {
    std::cout << "cuDNN: none (" << cudnn.status() << ")\n";
  }
  const Status usable = CheckUsable(Device::Cuda());
  std::cout << "--device auto: "
            << (usable.ok() ? "cuda:0" : StrCat("cpu (", usable, ")")) << "\n";
  return OkStatus();
}

}  // namespace

Command InfoCommand() {
  return {
      .name = "info",
      .summary = "Shows the GPUs, the driver and cuDNN, or why there are none.",
      .run = Info};
}

}  // namespace portafilter
