// What the tests of the C interface play the host with.
#ifndef PORTAFILTER_TESTS_HOSTS_HOST_H_
#define PORTAFILTER_TESTS_HOSTS_HOST_H_

#include <portafilter.h>

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "core/tensor.h"
#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"

namespace portafilter {

using Floats = std::vector<float>;

inline constexpr pf_device kHostCpu = {PF_CPU, 0};
inline constexpr pf_dtype kHostFloat32 = {PF_FLOAT, 32, 1};

// For EXPECT_OK and EXPECT_ERROR. The message ends in " [CODE]".
inline Status Result(pf_error* error) {
  if (error == nullptr) return OkStatus();
  Status status =
      InternalError(pf_error_message(error), " [", pf_error_code(error), "]");
  pf_error_destroy(error);
  return status;
}

inline pf_bytes Bytes(std::string_view text) {
  return {text.data(), text.size()};
}

inline pf_device DlpackDevice(Device device) {
  return {device.is_cpu() ? PF_CPU : PF_CUDA, device.index};
}

// A float32 tensor somewhere in a block of bytes, the rest of which are filler.
class HostArray {
 public:
  static constexpr int64_t kBlockBytes = 4096;
  static constexpr uint8_t kFiller = 0xff;

  // `values` are in row-major order. Without strides, so is the tensor.
  HostArray(Device device, Shape shape, const Floats& values = {},
            Shape strides = {}, uint64_t byte_offset = 0);

  pf_tensor view();
  Floats Read(Stream stream = nullptr) const;
  // Whether every byte outside the tensor is still filler.
  bool StaysInBounds() const;

 private:
  std::vector<int64_t> Offsets() const;

  Shape shape_;
  Shape strides_;
  uint64_t byte_offset_;
  Tensor block_;
};

// Counts what the plugin borrows. On release it poisons the memory in stream
// order, and keeps it, so that a later use shows and a captured one is safe.
class CountingAllocator {
 public:
  explicit CountingAllocator(Device device) : device_(device) {}

  pf_allocator callbacks() { return {this, Allocate, Release}; }

  bool full = false;
  int allocations = 0;
  std::map<void*, size_t> lent;

 private:
  static void* Allocate(void* self, pf_device device, void* stream,
                        size_t bytes);
  static void Release(void* self, pf_device device, void* stream, void* memory,
                      size_t bytes);

  Device device_;
  std::vector<Tensor> blocks_;
};

// Has a runtime, and destroys the handles that it makes.
class HostTest : public DeviceTest {
 protected:
  void SetUp() override;

  void UseAllocator();

  StatusOr<std::shared_ptr<pf_op>> MakeOp(std::string_view def) const;

  static Status Run(const std::shared_ptr<pf_op>& op,
                    const std::vector<pf_tensor>& inputs,
                    const std::vector<pf_tensor>& outputs,
                    Stream stream = nullptr);

  CountingAllocator allocator_{device()};
  std::shared_ptr<pf_runtime> runtime_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_HOSTS_HOST_H_
