#include "core/device.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/cuda/runtime.h"
#include "core/host_allocator.h"

namespace portafilter {
namespace {

class CpuRuntime final : public DeviceRuntime {
 public:
  Status CheckUsable(int /*index*/) const override { return OkStatus(); }

  StatusOr<int> ExchangeCurrent(int index) const override { return index; }

  StatusOr<std::shared_ptr<void>> Allocate(int /*index*/,
                                           size_t bytes) const override {
    if (const auto* host = HostAllocatorScope::For(Device::Cpu())) {
      return host->Allocate(bytes, [](Device /*device*/) {});
    }
    constexpr size_t kAlignment = 256;
    void* memory = nullptr;
    if (posix_memalign(&memory, kAlignment, std::max<size_t>(bytes, 1)) != 0) {
      return OutOfMemory("cannot allocate ", FormatBytes(bytes),
                         " of host memory");
    }
    return std::shared_ptr<void>(memory, std::free);
  }

  Status Copy(void* to, const void* from, size_t bytes,
              Stream /*stream*/) const override {
    if (bytes > 0) std::memmove(to, from, bytes);
    return OkStatus();
  }

  Status FillBytes(void* to, int byte, size_t bytes,
                   Stream /*stream*/) const override {
    if (bytes > 0) std::memset(to, byte, bytes);
    return OkStatus();
  }

  Status Synchronize(Stream /*stream*/) const override { return OkStatus(); }
};

}  // namespace

const DeviceRuntime& RuntimeOf(Device device) {
  static const auto* const cpu = new CpuRuntime;
  return device.is_cpu() ? *cpu : CudaRuntime();
}

Status Synchronize(const Context& context) {
  return OnDevice(context.device, [&] {
    return RuntimeOf(context.device).Synchronize(context.stream);
  });
}

std::ostream& operator<<(std::ostream& out, DeviceType type) {
  return out << (type == DeviceType::kCpu ? "CPU" : "CUDA");
}

std::ostream& operator<<(std::ostream& out, Device device) {
  return device.is_cpu() ? out << "cpu" : out << "cuda:" << device.index;
}

}  // namespace portafilter
