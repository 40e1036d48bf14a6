#include "hosts/c/host_tensor.h"

#include <algorithm>
#include <utility>

#include "hosts/c/boundary.h"

namespace portafilter {
namespace {

static_assert(kMaxRank == PF_MAX_NDIM);

constexpr int32_t kDlpackPinned = 3;
constexpr int32_t kDlpackManaged = 13;

constexpr std::pair<DataType, uint8_t> kTypeCodes[] = {
    {DataType::kFloat32, PF_FLOAT}, {DataType::kFloat16, PF_FLOAT},
    {DataType::kFloat64, PF_FLOAT}, {DataType::kBFloat16, PF_BFLOAT},
    {DataType::kInt8, PF_INT},      {DataType::kInt16, PF_INT},
    {DataType::kInt32, PF_INT},     {DataType::kInt64, PF_INT},
    {DataType::kUint8, PF_UINT},    {DataType::kUint16, PF_UINT},
    {DataType::kBool, PF_BOOL},
};

pf_dtype DtypeOf(DataType type) {
  const auto* found =
      std::find_if(std::begin(kTypeCodes), std::end(kTypeCodes),
                   [&](const auto& entry) { return entry.first == type; });
  return {found->second, static_cast<uint8_t>(8 * SizeOf(type)), 1};
}

pf_tensor Describe(DataType type, const Shape& shape, Device device) {
  return {.device = ToC(device),
          .ndim = static_cast<int32_t>(shape.size()),
          .dtype = DtypeOf(type),
          .shape = shape.data()};
}

StatusOr<TensorSpec> MakeSpec(pf_dtype dtype, int32_t ndim,
                              const int64_t* shape) {
  PF_ASSIGN_OR_RETURN(const DataType type, TypeOf(dtype));
  if (ndim < 0 || ndim > PF_MAX_NDIM) {
    return InvalidArgument("ndim is ", ndim, "; expected 0 to ", PF_MAX_NDIM);
  }
  PF_ASSIGN_OR_RETURN(const auto sizes, SpanOf("the shape", shape, ndim));
  PF_RETURN_IF_ERROR(CheckShape(sizes));
  return TensorSpec{type, {sizes.begin(), sizes.end()}};
}

// Fills in where the elements lie. False if a stride is beyond any memory.
bool Locate(HostTensor& view, std::byte* data, const int64_t* strides) {
  const Shape& shape = view.spec.shape;
  if (NumElements(shape) == 0) return true;
  const auto element = static_cast<int64_t>(SizeOf(view.spec.type));
  view.data = data;
  view.begin = reinterpret_cast<uintptr_t>(data);
  view.end = view.begin + element;
  int64_t row_major = 1;
  for (size_t axis = shape.size(); axis-- > 0; row_major *= shape[axis]) {
    const int64_t steps = shape[axis] - 1;
    if (steps == 0) continue;
    const int64_t stride = strides == nullptr ? row_major : strides[axis];
    if (stride > kMaxElements / steps || stride < -kMaxElements / steps) {
      return false;
    }
    view.packed = view.packed && stride == row_major;
    view.byte_strides[axis] = stride * element;
    (stride < 0 ? view.begin : view.end) += steps * stride * element;
  }
  return true;
}

}  // namespace

StatusOr<DataType> TypeOf(pf_dtype dtype) {
  for (const auto& [type, code] : kTypeCodes) {
    if (code == dtype.code && 8 * SizeOf(type) == dtype.bits &&
        dtype.lanes == 1) {
      return type;
    }
  }
  return Unsupported("no element type has DLPack's code ", int{dtype.code},
                     ", ", int{dtype.bits}, " bits and ", dtype.lanes,
                     " lanes");
}

StatusOr<Device> DeviceOf(pf_device device) {
  switch (device.device_type) {
    case PF_CPU:
    case kDlpackPinned:
      return Device::Cpu();
    case PF_CUDA:
    case kDlpackManaged:
      return Device::Cuda(device.device_id);
    default:
      return Unsupported("device_type is ", device.device_type,
                         "; expected 1 (the CPU) or 2 (CUDA)");
  }
}

StatusOr<TensorSpec> SpecOf(const pf_spec& spec) {
  return MakeSpec(spec.dtype, spec.ndim, spec.shape);
}

StatusOr<TensorSpec> SpecOf(const pf_tensor& tensor) {
  return MakeSpec(tensor.dtype, tensor.ndim, tensor.shape);
}

bool HasSpec(const pf_tensor& tensor, const TensorSpec& spec) {
  const pf_dtype dtype = DtypeOf(spec.type);
  return tensor.dtype.code == dtype.code && tensor.dtype.bits == dtype.bits &&
         tensor.dtype.lanes == 1 && tensor.shape != nullptr &&
         tensor.ndim == std::ssize(spec.shape) &&
         std::equal(spec.shape.begin(), spec.shape.end(), tensor.shape);
}

pf_device ToC(Device device) {
  return {device.is_cpu() ? PF_CPU : PF_CUDA, device.index};
}

pf_spec ToC(const TensorSpec& spec) {
  pf_spec result = {DtypeOf(spec.type),
                    static_cast<int32_t>(spec.shape.size())};
  std::copy(spec.shape.begin(), spec.shape.end(), result.shape);
  return result;
}

pf_tensor ToC(const TensorSpec& spec, Device device) {
  return Describe(spec.type, spec.shape, device);
}

pf_tensor ToC(const Tensor& tensor) {
  pf_tensor result = Describe(tensor.type(), tensor.shape(), tensor.device());
  result.data = const_cast<void*>(tensor.data());
  return result;
}

StatusOr<Tensor> Borrow(const Tensor& tensor) {
  return Tensor::Borrow(const_cast<void*>(tensor.data()), tensor.type(),
                        tensor.shape(), tensor.device());
}

StatusOr<HostTensor> HostTensor::Of(const pf_tensor& tensor) {
  HostTensor view;
  PF_ASSIGN_OR_RETURN(view.spec, SpecOf(tensor));
  PF_RETURN_IF_ERROR(view.MoveTo(tensor));
  return view;
}

Status HostTensor::MoveTo(const pf_tensor& tensor) {
  *this = {std::move(spec)};
  PF_ASSIGN_OR_RETURN(device, DeviceOf(tensor.device));
  if (NumElements(spec.shape) == 0) return OkStatus();
  PF_RETURN_IF_ERROR(NotNull({{"the data", tensor.data}}));
  if (!Locate(*this, static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
              tensor.strides)) {
    return InvalidArgument("the strides ",
                           ShapeToString({tensor.strides, spec.shape.size()}),
                           " reach beyond any memory");
  }
  return OkStatus();
}

HostTensor HostTensor::Of(const Tensor& tensor) {
  HostTensor view = {{tensor.type(), tensor.shape()}, tensor.device()};
  Locate(view, const_cast<std::byte*>(tensor.data<std::byte>()), nullptr);
  return view;
}

Status HostTensor::CheckWritable() const {
  for (size_t axis = 0; !packed && axis < spec.shape.size(); ++axis) {
    if (spec.shape[axis] > 1 && byte_strides[axis] == 0) {
      return InvalidArgument("it is to be written, but has stride 0 on axis ",
                             axis);
    }
  }
  return OkStatus();
}

}  // namespace portafilter
