// A GPU for the provider, on a machine that has none. The library runs on the
// CPU, but its memory is handed out at addresses that fault on the host, a copy
// to the host lands only when its stream is waited for, and a host pointer in a
// device pointer's place is an error.
#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "hosts/onnxruntime/api.h"
#include "hosts/onnxruntime/gpu.h"

namespace portafilter::ort {
namespace {

// No process maps an address with this bit.
constexpr uintptr_t kDeviceBit = uintptr_t{1} << 54;

bool IsOnDevice(const void* memory) {
  return (std::bit_cast<uintptr_t>(memory) & kDeviceBit) != 0;
}

void* Flip(const void* memory) {
  return std::bit_cast<void*>(std::bit_cast<uintptr_t>(memory) ^ kDeviceBit);
}

class SimulatedGpu final : public Gpu {
 public:
  int ordinal() const override { return 0; }
  pf_device device() const override { return {PF_CPU, 0}; }

  void* Address(const void* memory) const override {
    if (memory == nullptr) return nullptr;
    if (!IsOnDevice(memory)) Fail("a region was given host memory");
    return Flip(memory);
  }

  void* Allocate(size_t bytes, Stream /*stream*/) override {
    return Flip(std::memset(new char[bytes], 0xff, bytes));
  }

  void Free(void* memory, Stream /*stream*/) override {
    delete[] static_cast<char*>(Address(memory));
  }

  void Copy(void* to, const void* from, size_t bytes, Stream stream) override {
    const auto* source =
        static_cast<const char*>(IsOnDevice(from) ? Flip(from) : from);
    if (IsOnDevice(to)) {
      std::memcpy(Flip(to), source, bytes);
      return;
    }
    const std::lock_guard lock(mutex_);
    downloads_[stream].emplace_back(to, std::string(source, bytes));
  }

  Stream CreateStream() override { return new char; }
  void DestroyStream(Stream stream) override {
    delete static_cast<char*>(stream);
  }

  void Synchronize(Stream stream) override {
    const std::lock_guard lock(mutex_);
    for (const auto& [to, bytes] : downloads_[stream])
      bytes.copy(static_cast<char*>(to), bytes.size());
    downloads_.erase(stream);
  }

  // An event is the stream that it was last recorded on.
  Event CreateEvent() override { return static_cast<Event>(new Stream()); }
  void DestroyEvent(Event event) override {
    delete static_cast<Stream*>(event);
  }
  void Record(Event event, Stream stream) override {
    *static_cast<Stream*>(event) = stream;
  }
  void WaitOnStream(Event /*event*/, Stream /*stream*/) override {}
  void WaitOnHost(Event event) override {
    Synchronize(*static_cast<Stream*>(event));
  }

 private:
  std::mutex mutex_;
  std::map<Stream, std::vector<std::pair<void*, std::string>>> downloads_;
};

}  // namespace

std::vector<std::unique_ptr<Gpu>> FindGpus() {
  std::vector<std::unique_ptr<Gpu>> gpus;
  gpus.push_back(std::make_unique<SimulatedGpu>());
  return gpus;
}

}  // namespace portafilter::ort
