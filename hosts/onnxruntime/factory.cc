// The library's entry points, and the devices that it offers to ONNX Runtime.
#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "hosts/onnxruntime/allocator.h"
#include "hosts/onnxruntime/api.h"
#include "hosts/onnxruntime/provider.h"
#include "hosts/onnxruntime/streams.h"
#include "hosts/onnxruntime/transfer.h"

namespace portafilter::ort {
namespace {

class Factory : public OrtEpFactory {
 public:
  Factory();
  Factory(const Factory&) = delete;
  Factory& operator=(const Factory&) = delete;

  ~Factory() {
    for (OrtHardwareDevice* device : hardware_)
      EpApi().ReleaseHardwareDevice(device);
  }

 private:
  static Factory& From(OrtEpFactory* self) {
    return *static_cast<Factory*>(self);
  }

  void SetMemoryCallbacks();
  OrtEpDevice* Describe(const OrtHardwareDevice* hardware,
                        const Allocator* allocator);
  size_t ListDevices(const std::vector<const OrtHardwareDevice*>& found,
                     OrtEpDevice** listed, size_t room);
  // Null for the CPU.
  std::shared_ptr<Allocator> AllocatorOf(
      const OrtHardwareDevice* hardware) const;
  const std::shared_ptr<Allocator>& AllocatorOf(
      const OrtMemoryDevice* device) const;

  // Both by CUDA's ordinals.
  std::vector<std::shared_ptr<Allocator>> allocators_;
  std::vector<OrtHardwareDevice*> hardware_;
};

Factory::Factory() : OrtEpFactory{} {
  // The runtime's own scan misses GPUs on some systems, and has no ordinals.
  for (std::unique_ptr<Gpu>& gpu : FindGpus()) {
    allocators_.push_back(std::make_shared<Allocator>(std::move(gpu)));
    OrtHardwareDevice* device = nullptr;
    Ort::ThrowOnError(EpApi().CreateHardwareDevice(OrtHardwareDeviceType_GPU,
                                                   kNvidia, hardware_.size(),
                                                   "NVIDIA", nullptr, &device));
    hardware_.push_back(device);
  }
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEpFactory*) noexcept -> const char* {
    return kProviderName;
  };
  GetVendor = [](const OrtEpFactory*) noexcept { return "Portafilter"; };
  GetVendorId = [](const OrtEpFactory*) noexcept { return kNvidia; };
  GetVersion = [](const OrtEpFactory*) noexcept { return pf_version(); };
  GetSupportedDevices = [](OrtEpFactory* self,
                           const OrtHardwareDevice* const* found, size_t count,
                           OrtEpDevice** listed, size_t room,
                           size_t* listed_count) noexcept {
    return Guard([&] {
      *listed_count =
          From(self).ListDevices({found, found + count}, listed, room);
    });
  };
  CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                const OrtKeyValuePairs* const*, size_t count,
                const OrtSessionOptions* options, const OrtLogger* logger,
                OrtEp** made) noexcept {
    return Guard([&] {
      if (count != 1)
        Fail("select one device, not " + std::to_string(count),
             ORT_INVALID_ARGUMENT);
      *made = std::make_unique<Provider>(From(self).AllocatorOf(devices[0]),
                                         ReadOptions(options), logger)
                  .release();
    });
  };
  ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  SetMemoryCallbacks();
}

void Factory::SetMemoryCallbacks() {
  CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* memory,
                       const OrtKeyValuePairs*, OrtAllocator** made) noexcept {
    return Guard([&] {
      *made = From(self)
                  .AllocatorOf(EpApi().MemoryInfo_GetMemoryDevice(memory))
                  .get();
    });
  };
  // They are shared, and last as long as the factory.
  ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  CreateDataTransfer = [](OrtEpFactory* self,
                          OrtDataTransferImpl** made) noexcept {
    return Guard([&] { *made = NewDataTransfer(From(self).allocators_); });
  };
  IsStreamAware = [](const OrtEpFactory* self) noexcept {
    return !static_cast<const Factory*>(self)->allocators_.empty();
  };
  CreateSyncStreamForDevice =
      [](OrtEpFactory* self, const OrtMemoryDevice* device,
         const OrtKeyValuePairs*, OrtSyncStreamImpl** made) noexcept {
        return Guard([&] {
          *made = NewStream(From(self).AllocatorOf(device), std::nullopt);
        });
      };
}

OrtEpDevice* Factory::Describe(const OrtHardwareDevice* hardware,
                               const Allocator* allocator) {
  Ort::KeyValuePairs metadata;
  const std::string ordinal =
      allocator == nullptr ? "" : std::to_string(allocator->gpu()->ordinal());
  metadata.Add("device",
               allocator == nullptr ? "cpu" : ("cuda:" + ordinal).c_str());
  // By which Python selects a device, given a provider's name.
  if (allocator != nullptr) metadata.Add("cuda_device_id", ordinal.c_str());
  Ort::ConstHardwareDevice described(hardware);
  Ort::EpDevice device(*this, described, metadata.GetConst());
  if (allocator != nullptr) {
    Ort::ThrowOnError(
        EpApi().EpDevice_AddAllocatorInfo(device, allocator->memory_info()));
  }
  return device.release();
}

// The GPUs come first, as the first device is the default.
size_t Factory::ListDevices(const std::vector<const OrtHardwareDevice*>& found,
                            OrtEpDevice** listed, size_t room) {
  size_t count = 0;
  for (; count < std::min(room, hardware_.size()); ++count) {
    listed[count] = Describe(hardware_[count], allocators_[count].get());
  }
  const auto cpu = std::ranges::find(found, OrtHardwareDeviceType_CPU,
                                     Ort::GetApi().HardwareDevice_Type);
  if (cpu != found.end() && count < room)
    listed[count++] = Describe(*cpu, nullptr);
  return count;
}

std::shared_ptr<Allocator> Factory::AllocatorOf(
    const OrtHardwareDevice* hardware) const {
  const auto found = std::ranges::find(hardware_, hardware);
  return found == hardware_.end() ? nullptr
                                  : allocators_[found - hardware_.begin()];
}

const std::shared_ptr<Allocator>& Factory::AllocatorOf(
    const OrtMemoryDevice* device) const {
  for (const auto& allocator : allocators_) {
    if (allocator->Serves(device)) return allocator;
  }
  Fail("that memory is not on one of the provider's GPUs",
       ORT_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace portafilter::ort

extern "C" OrtStatus* CreateEpFactories(const char* /*registered_name*/,
                                        const OrtApiBase* base,
                                        const OrtLogger* /*logger*/,
                                        OrtEpFactory** factories, size_t room,
                                        size_t* count) {
  namespace ort = portafilter::ort;
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(
        ORT_FAIL,
        "PortafilterExecutionProvider needs ONNX Runtime 1.24 or later");
  }
  Ort::InitApi(api);
  return ort::Guard([&] {
    if (room == 0) ort::Fail("there is no room for a factory");
    factories[0] = new ort::Factory;
    *count = 1;
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<portafilter::ort::Factory*>(factory);
  return nullptr;
}
