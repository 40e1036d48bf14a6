#include "tests/hosts/host.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/host_allocator.h"

namespace portafilter {

HostArray::HostArray(Device device, Shape shape, const Floats& values,
                     Shape strides, uint64_t byte_offset)
    : shape_(std::move(shape)),
      strides_(std::move(strides)),
      byte_offset_(byte_offset) {
  Tensor host = *Tensor::Create(DataType::kUint8, {kBlockBytes});
  auto* bytes = host.mutable_data<uint8_t>();
  std::memset(bytes, kFiller, kBlockBytes);
  const std::vector<int64_t> offsets = Offsets();
  for (size_t i = 0; i < values.size(); ++i) {
    std::memcpy(bytes + offsets.at(i), &values[i], sizeof(float));
  }
  block_ = *host.CopyTo(device);
}

std::vector<int64_t> HostArray::Offsets() const {
  std::vector<int64_t> offsets(NumElements(shape_));
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    int64_t element = strides_.empty() ? i : 0;
    int64_t rest = i;
    for (size_t axis = strides_.size(); axis-- > 0; rest /= shape_[axis]) {
      element += rest % shape_[axis] * strides_[axis];
    }
    offsets[i] = static_cast<int64_t>(byte_offset_) + 4 * element;
  }
  return offsets;
}

pf_tensor HostArray::view() {
  return {block_.mutable_data(),
          DlpackDevice(block_.device()),
          static_cast<int32_t>(shape_.size()),
          kHostFloat32,
          shape_.data(),
          strides_.empty() ? nullptr : strides_.data(),
          byte_offset_};
}

Floats HostArray::Read(Stream stream) const {
  const Tensor host = *block_.CopyTo(Device::Cpu(), stream);
  Floats values;
  for (const int64_t offset : Offsets()) {
    std::memcpy(&values.emplace_back(), host.data<uint8_t>() + offset, 4);
  }
  return values;
}

bool HostArray::StaysInBounds() const {
  Tensor host = *block_.CopyTo(Device::Cpu());
  auto* bytes = host.mutable_data<uint8_t>();
  for (const int64_t offset : Offsets()) {
    std::memset(bytes + offset, kFiller, 4);
  }
  return std::count(bytes, bytes + kBlockBytes, kFiller) == kBlockBytes;
}

void* CountingAllocator::Allocate(void* self, pf_device device,
                                  void* /*stream*/, size_t bytes) {
  auto& allocator = *static_cast<CountingAllocator*>(self);
  EXPECT_EQ(device.device_type, DlpackDevice(allocator.device_).device_type);
  if (allocator.full) return nullptr;
  // Where the plugin is linked statically, this would otherwise come back here.
  const HostAllocatorScope own_memory(nullptr, {});
  Tensor& block = allocator.blocks_.emplace_back(*Tensor::Create(
      DataType::kUint8, {static_cast<int64_t>(bytes)}, allocator.device_));
  ++allocator.allocations;
  allocator.lent[block.mutable_data()] = bytes;
  return block.mutable_data();
}

void CountingAllocator::Release(void* self, pf_device /*device*/, void* stream,
                                void* memory, size_t bytes) {
  auto& allocator = *static_cast<CountingAllocator*>(self);
  EXPECT_EQ(allocator.lent[memory], bytes);
  allocator.lent.erase(memory);
  EXPECT_OK(RuntimeOf(allocator.device_)
                .FillBytes(memory, 0xff, bytes, static_cast<Stream>(stream)));
}

void HostTest::SetUp() {
  DeviceTest::SetUp();
  pf_runtime* runtime = nullptr;
  ASSERT_OK(Result(pf_runtime_create(nullptr, &runtime)));
  runtime_.reset(runtime, pf_runtime_destroy);
}

void HostTest::UseAllocator() {
  const pf_allocator callbacks = allocator_.callbacks();
  pf_runtime_options options = {sizeof(options)};
  (device().is_cpu() ? options.cpu_allocator : options.cuda_allocator) =
      &callbacks;
  pf_runtime* runtime = nullptr;
  ASSERT_OK(Result(pf_runtime_create(&options, &runtime)));
  runtime_.reset(runtime, pf_runtime_destroy);
}

StatusOr<std::shared_ptr<pf_op>> HostTest::MakeOp(std::string_view def) const {
  pf_op* op = nullptr;
  PF_RETURN_IF_ERROR(Result(
      pf_op_create(runtime_.get(), Bytes(def), DlpackDevice(device()), &op)));
  return std::shared_ptr<pf_op>(op, pf_op_destroy);
}

Status HostTest::Run(const std::shared_ptr<pf_op>& op,
                     const std::vector<pf_tensor>& inputs,
                     const std::vector<pf_tensor>& outputs, Stream stream) {
  return Result(pf_op_run(op.get(), inputs.data(), inputs.size(),
                          outputs.data(), outputs.size(), stream));
}

}  // namespace portafilter
