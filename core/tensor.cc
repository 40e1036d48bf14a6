#include "core/tensor.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace portafilter {
namespace {

// Integers saturate, since converting a value out of range is undefined.
template <typename T>
T Narrow(double value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    return value > static_cast<double>(Limits::min()) ? static_cast<T>(value)
                                                      : Limits::min();
  } else {
    return T(static_cast<Accumulator<T>>(value));
  }
}

}  // namespace

StatusOr<Tensor> Tensor::Create(DataType type, const Shape& shape,
                                Device device) {
  Tensor tensor;
  PF_RETURN_IF_ERROR(tensor.Resize(type, shape, device));
  return tensor;
}

StatusOr<Tensor> Tensor::FromValues(DataType type, const Shape& shape,
                                    std::span<const double> values,
                                    Device device) {
  PF_RETURN_IF_ERROR(CheckShape(shape));
  if (std::ssize(values) != NumElements(shape)) {
    return InvalidArgument("shape ", ShapeToString(shape), " needs ",
                           NumElements(shape), " values, not ", values.size());
  }
  PF_ASSIGN_OR_RETURN(Tensor host, Create(type, shape));
  DispatchType(type, [&]<typename T>(T) {
    std::transform(values.begin(), values.end(), host.mutable_data<T>(),
                   Narrow<T>);
  });
  if (device.is_cpu()) return host;
  return host.CopyTo(device);
}

StatusOr<Tensor> Tensor::Borrow(void* data, DataType type, const Shape& shape,
                                Device device) {
  PF_RETURN_IF_ERROR(CheckShape(shape));
  Tensor tensor;
  tensor.type_ = type;
  tensor.device_ = device;
  tensor.shape_ = shape;
  tensor.size_ = NumElements(shape);
  if (data == nullptr && tensor.size_ > 0) {
    return InvalidArgument("the memory to borrow is a null pointer");
  }
  if (reinterpret_cast<uintptr_t>(data) % SizeOf(type) != 0) {
    return InvalidArgument("the memory to borrow is not aligned for ", type);
  }
  tensor.data_ = data;
  tensor.capacity_ = tensor.bytes();
  tensor.borrowed_ = true;
  // Owns nothing, and is not null even when `data` is.
  static char anchor;
  tensor.memory_ = std::shared_ptr<void>(std::shared_ptr<void>(), &anchor);
  return tensor;
}

Status Tensor::Resize(DataType type, const Shape& shape, Device device) {
  if (defined() && type == type_ && device == device_ && shape == shape_) {
    return OkStatus();
  }
  PF_RETURN_IF_ERROR(CheckShape(shape));
  const int64_t size = NumElements(shape);
  const size_t bytes = static_cast<size_t>(size) * SizeOf(type);
  if (!defined() || device != device_ || bytes > capacity_) {
    if (defined() && borrowed_) {
      return InvalidArgument("borrowed memory of ", capacity_, " bytes on ",
                             device_, " cannot hold ", type, " ",
                             ShapeToString(shape), " on ", device);
    }
    PF_ASSIGN_OR_RETURN(memory_,
                        RuntimeOf(device).Allocate(device.index, bytes));
    data_ = memory_.get();
    capacity_ = bytes;
    borrowed_ = false;
  }
  type_ = type;
  device_ = device;
  shape_ = shape;
  size_ = size;
  return OkStatus();
}

StatusOr<Tensor> Tensor::CopyTo(Device device, Stream stream) const {
  if (!defined()) return InvalidArgument("the tensor holds nothing");
  PF_ASSIGN_OR_RETURN(Tensor copy, Create(type_, shape_, device));
  const Device mover = device_.is_cpu() ? device : device_;
  PF_RETURN_IF_ERROR(OnDevice(mover, [&] {
    const DeviceRuntime& runtime = RuntimeOf(mover);
    PF_RETURN_IF_ERROR(runtime.Copy(copy.data_, data_, bytes(), stream));
    return runtime.Synchronize(stream);
  }));
  return copy;
}

StatusOr<std::vector<double>> Tensor::ToValues(Stream stream) const {
  if (!defined() || !device_.is_cpu()) {
    PF_ASSIGN_OR_RETURN(const Tensor host, CopyTo(Device::Cpu(), stream));
    return host.ToValues();
  }
  return DispatchType(type_, [&]<typename T>(T) {
    return std::vector<double>(data<T>(), data<T>() + size_);
  });
}

}  // namespace portafilter
