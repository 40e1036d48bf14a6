#include "hosts/onnxruntime/transfer.h"

#include <limits>
#include <utility>

namespace portafilter::ort {
namespace {

void QueueCopy(Gpu& gpu, const Ort::ConstValue& from, Ort::UnownedValue to,
               Gpu::Stream stream) {
  const size_t bytes = from.GetTensorSizeInBytes();
  if (bytes != to.GetTensorSizeInBytes()) {
    Fail("cannot copy between tensors of different sizes",
         ORT_INVALID_ARGUMENT);
  }
  if (bytes == 0) return;
  gpu.Copy(to.GetTensorMutableRawData(), from.GetTensorRawData(), bytes,
           stream);
}

class DataTransfer : public OrtDataTransferImpl {
 public:
  explicit DataTransfer(std::vector<std::shared_ptr<Allocator>> allocators)
      : OrtDataTransferImpl{}, allocators_(std::move(allocators)) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](Base* self) noexcept {
      delete static_cast<DataTransfer*>(self);
    };
    CanCopy = [](const Base* self, const OrtMemoryDevice* from,
                 const OrtMemoryDevice* to) noexcept {
      return static_cast<const DataTransfer*>(self)->MoverOf(from, to) !=
             nullptr;
    };
    CopyTensors = [](Base* self, const OrtValue** from, OrtValue** to,
                     OrtSyncStream** streams, size_t count) noexcept {
      return Guard([&] {
        for (size_t i = 0; i < count; ++i) {
          static_cast<DataTransfer*>(self)->Copy(
              from[i], to[i], streams == nullptr ? nullptr : streams[i]);
        }
      });
    };
  }

 private:
  using Base = OrtDataTransferImpl;

  static bool IsOnHost(const OrtMemoryDevice* device) {
    const OrtEpApi& api = EpApi();
    return api.MemoryDevice_GetDeviceType(device) ==
               OrtMemoryInfoDeviceType_CPU ||
           api.MemoryDevice_GetMemoryType(device) ==
               OrtDeviceMemoryType_HOST_ACCESSIBLE;
  }

  Gpu* GpuOf(const OrtMemoryDevice* device) const {
    for (const auto& allocator : allocators_) {
      if (allocator->Serves(device)) return allocator->gpu().get();
    }
    return nullptr;
  }

  // Null unless one side is ours, and the other is too or is the host's.
  Gpu* MoverOf(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const {
    if (IsOnHost(to)) return GpuOf(from);
    return IsOnHost(from) || GpuOf(from) != nullptr ? GpuOf(to) : nullptr;
  }

  void Copy(const OrtValue* from, OrtValue* to, OrtSyncStream* stream) const {
    const OrtEpApi& api = EpApi();
    Gpu* gpu =
        MoverOf(api.Value_GetMemoryDevice(from), api.Value_GetMemoryDevice(to));
    if (gpu == nullptr) Fail("cannot copy between those devices");
    const Gpu::Stream handle = stream == nullptr
                                   ? nullptr
                                   : Ort::GetApi().SyncStream_GetHandle(stream);
    QueueCopy(*gpu, Ort::ConstValue(from), Ort::UnownedValue(to), handle);
    if (stream == nullptr || IsOnHost(api.Value_GetMemoryDevice(to)))
      gpu->Synchronize(handle);
  }

  std::vector<std::shared_ptr<Allocator>> allocators_;
};

class MemcpyKernel : public OrtKernelImpl {
 public:
  MemcpyKernel(Gpu& gpu, bool to_host)
      : OrtKernelImpl{}, gpu_(gpu), to_host_(to_host) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtKernelImpl* self) noexcept {
      delete static_cast<MemcpyKernel*>(self);
    };
    Compute = [](OrtKernelImpl* self, OrtKernelContext* context) noexcept {
      return Guard([&] {
        static_cast<MemcpyKernel*>(self)->Run(Ort::KernelContext(context));
      });
    };
  }

 private:
  void Run(const Ort::KernelContext& context) {
    const Ort::ConstValue from = context.GetInput(0);
    const Gpu::Stream stream = context.GetGPUComputeStream();
    QueueCopy(gpu_, from,
              context.GetOutput(0, from.GetTensorTypeAndShapeInfo().GetShape()),
              stream);
    if (to_host_) gpu_.Synchronize(stream);
  }

  Gpu& gpu_;
  bool to_host_;
};

template <bool kToHost>
void AddMemcpy(Gpu& gpu, Ort::KernelRegistry& registry) {
  std::vector<const OrtDataType*> types;
  for (int number = 0; number <= ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16;
       ++number) {
    const auto type = static_cast<ONNXTensorElementDataType>(number);
    if (!DtypeOf(type)) continue;
    Ort::ThrowOnError(EpApi().GetTensorDataType(type, &types.emplace_back()));
  }
  Ort::KernelDefBuilder builder;
  builder.SetOperatorType(kToHost ? "MemcpyToHost" : "MemcpyFromHost")
      .SetDomain("")
      .SetSinceVersion(1, std::numeric_limits<int>::max())
      .SetExecutionProvider(kProviderName)
      .AddTypeConstraint("T", types);
  if (kToHost) {
    builder.SetOutputMemType(0, OrtMemTypeCPUOutput);
  } else {
    builder.SetInputMemType(0, OrtMemTypeCPUInput);
  }
  const auto create = [](void* state, const OrtKernelInfo*,
                         OrtKernelImpl** made) {
    return Guard(
        [&] { *made = new MemcpyKernel(*static_cast<Gpu*>(state), kToHost); });
  };
  Ort::ThrowOnError(registry.AddKernel(builder.Build(), create, &gpu));
}

}  // namespace

OrtDataTransferImpl* NewDataTransfer(
    std::vector<std::shared_ptr<Allocator>> allocators) {
  return new DataTransfer(std::move(allocators));
}

Ort::KernelRegistry MemcpyKernels(Gpu& gpu) {
  Ort::KernelRegistry registry;
  AddMemcpy<false>(gpu, registry);
  AddMemcpy<true>(gpu, registry);
  return registry;
}

}  // namespace portafilter::ort
