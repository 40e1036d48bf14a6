// Where tensors live and operators run.
#ifndef PORTAFILTER_CORE_DEVICE_H_
#define PORTAFILTER_CORE_DEVICE_H_

#include <cstddef>
#include <memory>
#include <ostream>

#include "core/status.h"

// CUDA's own name for what a cudaStream_t points to.
struct CUstream_st;

namespace portafilter {

// The numbers are those of DeviceOption.device_type.
enum class DeviceType { kCpu = 0, kCuda = 1 };

struct Device {
  static constexpr Device Cpu() { return {}; }
  static constexpr Device Cuda(int index = 0) {
    return {DeviceType::kCuda, index};
  }

  bool is_cpu() const { return type == DeviceType::kCpu; }
  bool operator==(const Device&) const = default;

  DeviceType type = DeviceType::kCpu;
  int index = 0;
};

// A cudaStream_t. Null is the default stream. The CPU ignores it.
using Stream = CUstream_st*;

// Where one call's work goes.
struct Context {
  Device device;
  Stream stream = nullptr;
};

// Memory and ordering on one kind of device. Any thread may call it.
class DeviceRuntime {
 public:
  virtual ~DeviceRuntime() = default;

  // OK if operators can run on device `index`; else says what is missing.
  virtual Status CheckUsable(int index) const = 0;

  // Makes `index` the thread's current device, and returns the previous one.
  virtual StatusOr<int> ExchangeCurrent(int index) const = 0;

  // Aligned to 256 bytes. Freed, after pending work, with the last reference.
  virtual StatusOr<std::shared_ptr<void>> Allocate(int index,
                                                   size_t bytes) const = 0;

  // Either end may be host memory. The source may be reused at once, and a
  // destination on the host is ready after Synchronize.
  virtual Status Copy(void* to, const void* from, size_t bytes,
                      Stream stream) const = 0;
  virtual Status FillBytes(void* to, int byte, size_t bytes,
                           Stream stream) const = 0;
  virtual Status Synchronize(Stream stream) const = 0;
};

const DeviceRuntime& RuntimeOf(Device device);

inline Status CheckUsable(Device device) {
  return RuntimeOf(device).CheckUsable(device.index);
}

// Calls `body` with `device` current, then puts the previous device back.
template <typename Body>
Status OnDevice(Device device, const Body& body) {
  const DeviceRuntime& runtime = RuntimeOf(device);
  PF_ASSIGN_OR_RETURN(const int previous,
                      runtime.ExchangeCurrent(device.index));
  Status status = CatchExceptions(body);
  if (previous != device.index) {
    const Status restored = runtime.ExchangeCurrent(previous).status();
    if (status.ok()) status = restored;
  }
  return status;
}

// Waits for the work on the context's stream.
Status Synchronize(const Context& context);

// "CPU" or "CUDA".
std::ostream& operator<<(std::ostream& out, DeviceType type);
// "cpu" or "cuda:0".
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_DEVICE_H_
