// The GPU memory of ONNX Runtime's tensors.
#ifndef PORTAFILTER_HOSTS_ONNXRUNTIME_ALLOCATOR_H_
#define PORTAFILTER_HOSTS_ONNXRUNTIME_ALLOCATOR_H_

#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>

#include "hosts/onnxruntime/api.h"
#include "hosts/onnxruntime/gpu.h"

namespace portafilter::ort {

inline constexpr uint32_t kNvidia = 0x10DE;

// One for each GPU, shared by all sessions. The runtime frees a tensor while
// work on it is still queued, so this must know the streams.
class Allocator : public OrtAllocator {
 public:
  explicit Allocator(std::shared_ptr<Gpu> gpu);

  const std::shared_ptr<Gpu>& gpu() const { return gpu_; }
  const OrtMemoryInfo* memory_info() const { return memory_info_; }
  bool Serves(const OrtMemoryDevice* device) const;

  // A stream may be added several times, and is removed as often.
  void AddStream(Gpu::Stream stream);
  // Waits for it.
  void RemoveStream(Gpu::Stream stream);

 private:
  // Null if that fails.
  void* Take(size_t bytes, OrtSyncStream* stream) noexcept;
  void Return(void* memory);

  std::shared_ptr<Gpu> gpu_;
  Ort::MemoryInfo memory_info_;

  std::mutex mutex_;
  std::multiset<Gpu::Stream> streams_;
  // Of the blocks that were taken for one stream.
  std::unordered_map<void*, Gpu::Stream> owners_;
};

}  // namespace portafilter::ort

#endif  // PORTAFILTER_HOSTS_ONNXRUNTIME_ALLOCATOR_H_
