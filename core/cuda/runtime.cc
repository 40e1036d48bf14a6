#include "core/cuda/runtime.h"

#include <algorithm>
#include <optional>

#include "core/cuda/capture.h"
#include "core/cuda/check.h"
#include "core/cuda/cudnn_library.h"
#include "core/cuda/driver_context.h"
#include "core/host_allocator.h"
#include "glog/logging.h"

namespace portafilter {
namespace {

constexpr int kMinComputeCapability = 80;

StatusOr<CudaInfo> FindGpus() {
  CudaInfo info;
  PF_RETURN_IF_ERROR(PF_CUDA(cudaDriverGetVersion, &info.driver_version));
  if (info.driver_version == 0) {
    return Unavailable("no GPU: the NVIDIA driver is not installed");
  }
  info.runtime_version = CUDART_VERSION;
  int count = 0;
  const Status counted = PF_CUDA(cudaGetDeviceCount, &count);
  if (!counted.ok() || count == 0) {
    return Unavailable("no GPU: ", counted.ok() ? "none" : counted.message(),
                       " (the driver is for CUDA ",
                       FormatCudaVersion(info.driver_version),
                       ", and this build for CUDA ",
                       FormatCudaVersion(info.runtime_version), ")");
  }
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp gpu{};
    PF_RETURN_IF_ERROR(PF_CUDA(cudaGetDeviceProperties, &gpu, index));
    info.gpus.push_back({.name = gpu.name,
                         .compute_capability = 10 * gpu.major + gpu.minor,
                         .multiprocessors = gpu.multiProcessorCount,
                         .memory_bytes = gpu.totalGlobalMem,
                         .l2_cache_bytes = static_cast<size_t>(gpu.l2CacheSize),
                         .max_shared_bytes = gpu.sharedMemPerBlockOptin});
  }
  return info;
}

void Free(void* memory) {
  const AllowUncapturedCalls allow;
  const cudaError_t error = cudaFree(memory);
  // At exit the runtime may have gone first, and the memory with it.
  if (error == cudaErrorCudartUnloading) return;
  const Status status = CudaStatus(error, "cudaFree");
  LOG_IF(WARNING, !status.ok()) << status;
}

// cudaDeviceSynchronize would invalidate any thread's capture. cudaFree spares
// those, and cannot know who uses a block, so it waits for all queued work.
void Drain(Device device) {
  const Status status = OnDevice(device, [] {
    const AllowUncapturedCalls allow;
    void* block = nullptr;
    return PF_CUDA(cudaMalloc, &block, 1).ok()
               ? PF_CUDA(cudaFree, block)
               : CudaStatus(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  });
  LOG_IF(WARNING, !status.ok()) << status;
}

// cudaSetDevice would not do for the way back. It opens a context on GPU 0 for
// a thread that had none, and replaces one that the host made.
Status SwitchDevice(int from, int to) {
  struct Home {
    int device;
    DriverContext context;
  };
  thread_local std::optional<Home> home;
  if (home && home->device == to) {
    const DriverContext context = home->context;
    home.reset();
    return ExchangeContext(context).status();
  }
  PF_ASSIGN_OR_RETURN(const DriverContext primary, PrimaryContext(to));
  PF_ASSIGN_OR_RETURN(const DriverContext left, ExchangeContext(primary));
  if (!home) home = Home{from, left};
  return OkStatus();
}

class Runtime final : public DeviceRuntime {
 public:
  Status CheckUsable(int index) const override {
    PF_RETURN_IF_ERROR(CheckExists(index));
    const GpuInfo& gpu = QueryCuda()->gpus[index];
    if (gpu.compute_capability < kMinComputeCapability) {
      return Unavailable("cuda:", index, " (", gpu.name,
                         ") has compute capability ",
                         gpu.compute_capability / 10.0, "; 8.0 is the least");
    }
    return QueryCudnn().status();
  }

  StatusOr<int> ExchangeCurrent(int index) const override {
    PF_RETURN_IF_ERROR(CheckExists(index));
    int previous = 0;
    PF_RETURN_IF_ERROR(PF_CUDA(cudaGetDevice, &previous));
    if (previous != index) PF_RETURN_IF_ERROR(SwitchDevice(previous, index));
    return previous;
  }

  StatusOr<std::shared_ptr<void>> Allocate(int index,
                                           size_t bytes) const override {
    std::shared_ptr<void> owner;
    const Status status = OnDevice(Device::Cuda(index), [&] {
      if (const auto* host = HostAllocatorScope::For(Device::Cuda(index))) {
        PF_ASSIGN_OR_RETURN(owner, host->Allocate(bytes, Drain));
        return OkStatus();
      }
      void* memory = nullptr;
      PF_RETURN_IF_ERROR(
          PF_CUDA(cudaMalloc, &memory, std::max<size_t>(bytes, 1)));
      owner.reset(memory, Free);
      return OkStatus();
    });
    if (status.ok()) return owner;
    return status.WithContext("cannot allocate ", FormatBytes(bytes), " on ",
                              Device::Cuda(index));
  }

  Status Copy(void* to, const void* from, size_t bytes,
              Stream stream) const override {
    if (bytes == 0 || to == from) return OkStatus();
    return PF_CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, stream);
  }

  Status FillBytes(void* to, int byte, size_t bytes,
                   Stream stream) const override {
    if (bytes == 0) return OkStatus();
    return PF_CUDA(cudaMemsetAsync, to, byte, bytes, stream);
  }

  Status Synchronize(Stream stream) const override {
    return PF_CUDA(cudaStreamSynchronize, stream);
  }

 private:
  static Status CheckExists(int index) {
    const StatusOr<CudaInfo>& cuda = QueryCuda();
    if (!cuda.ok()) return cuda.status();
    if (index >= 0 && index < std::ssize(cuda->gpus)) return OkStatus();
    return Unavailable("there is no GPU cuda:", index,
                       "; the last one is cuda:", cuda->gpus.size() - 1);
  }
};

}  // namespace

const DeviceRuntime& CudaRuntime() {
  static const auto* const runtime = new Runtime;
  return *runtime;
}

const StatusOr<CudaInfo>& QueryCuda() {
  static const auto* const info = new StatusOr<CudaInfo>(FindGpus());
  return *info;
}

const StatusOr<CudnnInfo>& QueryCudnn() {
  static const auto* const info =
      LoadCudnn().ok()
          ? new StatusOr<CudnnInfo>(CudnnInfo{Cudnn().version, Cudnn().path})
          : new StatusOr<CudnnInfo>(LoadCudnn());
  return *info;
}

}  // namespace portafilter
