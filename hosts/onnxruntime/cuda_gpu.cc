#include <cuda_runtime_api.h>

#include <cstdint>
#include <limits>
#include <mutex>
#include <string>

#include "hosts/onnxruntime/api.h"
#include "hosts/onnxruntime/gpu.h"

namespace portafilter::ort {
namespace {

void CheckCuda(const char* what, cudaError_t error) {
  if (error == cudaSuccess) return;
  Fail(std::string("CUDA could not ") + what + ": " +
       cudaGetErrorString(error));
}

cudaStream_t AsStream(Gpu::Stream stream) {
  return static_cast<cudaStream_t>(stream);
}
cudaEvent_t AsEvent(Gpu::Event event) {
  return static_cast<cudaEvent_t>(event);
}

class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(int ordinal) : ordinal_(ordinal) {}
  CudaGpu(const CudaGpu&) = delete;
  CudaGpu& operator=(const CudaGpu&) = delete;

  ~CudaGpu() override {
    if (pool_ == nullptr) return;
    Report(Guard([&] { Call("free its pool", cudaMemPoolDestroy, pool_); }));
  }

  int ordinal() const override { return ordinal_; }
  pf_device device() const override { return {PF_CUDA, ordinal_}; }

  void* Allocate(size_t bytes, Stream stream) override {
    std::call_once(has_pool_, [&] { CreatePool(); });
    void* memory = nullptr;
    Call("allocate a tensor", cudaMallocFromPoolAsync, &memory, bytes, pool_,
         AsStream(stream));
    return memory;
  }

  void Free(void* memory, Stream stream) override {
    Call("free a tensor", cudaFreeAsync, memory, AsStream(stream));
  }

  void Copy(void* to, const void* from, size_t bytes, Stream stream) override {
    Call("copy a tensor", cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault,
         AsStream(stream));
  }

  Stream CreateStream() override {
    cudaStream_t stream = nullptr;
    Call("create a stream", cudaStreamCreate, &stream);
    return stream;
  }

  void DestroyStream(Stream stream) override {
    Call("destroy a stream", cudaStreamDestroy, AsStream(stream));
  }

  void Synchronize(Stream stream) override {
    Call("finish a stream's work", cudaStreamSynchronize, AsStream(stream));
  }

  Event CreateEvent() override {
    cudaEvent_t event = nullptr;
    Call("create an event", cudaEventCreateWithFlags, &event,
         cudaEventDisableTiming);
    return event;
  }

  void DestroyEvent(Event event) override {
    Call("destroy an event", cudaEventDestroy, AsEvent(event));
  }

  void Record(Event event, Stream stream) override {
    Call("record an event", cudaEventRecord, AsEvent(event), AsStream(stream));
  }

  void WaitOnStream(Event event, Stream stream) override {
    Call("order two streams", cudaStreamWaitEvent, AsStream(stream),
         AsEvent(event), 0);
  }

  void WaitOnHost(Event event) override {
    Call("wait for an event", cudaEventSynchronize, AsEvent(event));
  }

 private:
  // With this device current.
  template <typename Function, typename... Arguments>
  void Call(const char* what, Function* function,
            Arguments... arguments) const {
    int previous = 0;
    const cudaError_t found = cudaGetDevice(&previous);
    // A process that is exiting has nothing left to free or wait for.
    if (found == cudaErrorCudartUnloading) return;
    CheckCuda("find the current device", found);
    if (previous != ordinal_)
      CheckCuda("select the device", cudaSetDevice(ordinal_));
    const cudaError_t result = function(arguments...);
    if (previous != ordinal_)
      CheckCuda("restore the device", cudaSetDevice(previous));
    CheckCuda(what, result);
  }

  void CreatePool() {
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = ordinal_;
    Call("create a memory pool", cudaMemPoolCreate, &pool_, &properties);
    // Otherwise it would empty at the end of each run.
    uint64_t kept = std::numeric_limits<uint64_t>::max();
    Call("set up a memory pool", cudaMemPoolSetAttribute, pool_,
         cudaMemPoolAttrReleaseThreshold, &kept);
  }

  int ordinal_;
  std::once_flag has_pool_;
  cudaMemPool_t pool_ = nullptr;
};

}  // namespace

std::vector<std::unique_ptr<Gpu>> FindGpus() {
  int count = 0;
  // A session on the CPU then says why, through pf_device_check.
  if (cudaGetDeviceCount(&count) != cudaSuccess) return {};
  std::vector<std::unique_ptr<Gpu>> gpus;
  gpus.reserve(count);
  for (int i = 0; i < count; ++i) gpus.push_back(std::make_unique<CudaGpu>(i));
  return gpus;
}

}  // namespace portafilter::ort
