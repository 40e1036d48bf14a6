#include "hosts/onnxruntime/allocator.h"

#include <utility>

namespace portafilter::ort {

Allocator::Allocator(std::shared_ptr<Gpu> gpu)
    : OrtAllocator{},
      gpu_(std::move(gpu)),
      memory_info_("Portafilter", OrtMemoryInfoDeviceType_GPU, kNvidia,
                   gpu_->ordinal(), OrtDeviceMemoryType_DEFAULT,
                   /*alignment=*/0, OrtDeviceAllocator) {
  version = ORT_API_VERSION;
  Alloc = Reserve = [](OrtAllocator* self, size_t bytes) {
    return static_cast<Allocator*>(self)->Take(bytes, nullptr);
  };
  AllocOnStream = [](OrtAllocator* self, size_t bytes, OrtSyncStream* stream) {
    return static_cast<Allocator*>(self)->Take(bytes, stream);
  };
  Free = [](OrtAllocator* self, void* memory) {
    Report(Guard([&] { static_cast<Allocator*>(self)->Return(memory); }));
  };
  Info = [](const OrtAllocator* self) {
    return static_cast<const Allocator*>(self)->memory_info();
  };
}

bool Allocator::Serves(const OrtMemoryDevice* device) const {
  const OrtEpApi& api = EpApi();
  return api.MemoryDevice_GetDeviceType(device) ==
             OrtMemoryInfoDeviceType_GPU &&
         api.MemoryDevice_GetMemoryType(device) ==
             OrtDeviceMemoryType_DEFAULT &&
         api.MemoryDevice_GetVendorId(device) == kNvidia &&
         std::cmp_equal(api.MemoryDevice_GetDeviceId(device), gpu_->ordinal());
}

void Allocator::AddStream(Gpu::Stream stream) {
  const std::lock_guard lock(mutex_);
  streams_.insert(stream);
}

void Allocator::RemoveStream(Gpu::Stream stream) {
  const std::lock_guard lock(mutex_);
  streams_.erase(streams_.find(stream));
  std::erase_if(owners_,
                [&](const auto& block) { return block.second == stream; });
  gpu_->Synchronize(stream);
}

void* Allocator::Take(size_t bytes, OrtSyncStream* stream) noexcept {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  Report(Guard([&] {
    const Gpu::Stream handle = stream == nullptr
                                   ? nullptr
                                   : Ort::GetApi().SyncStream_GetHandle(stream);
    void* block = gpu_->Allocate(bytes, handle);
    std::unique_lock lock(mutex_);
    if (streams_.contains(handle)) {
      owners_[block] = handle;
    } else {
      lock.unlock();
      // Any stream may be the first to use it.
      gpu_->Synchronize(handle);
    }
    memory = block;
  }));
  return memory;
}

void Allocator::Return(void* memory) {
  if (memory == nullptr) return;
  const std::lock_guard lock(mutex_);
  if (const auto owner = owners_.extract(memory))
    return gpu_->Free(memory, owner.mapped());
  for (const Gpu::Stream stream : streams_) gpu_->Synchronize(stream);
  gpu_->Free(memory, nullptr);
}

}  // namespace portafilter::ort
