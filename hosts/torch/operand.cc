#include "hosts/torch/operand.h"

#include <algorithm>
#include <stdexcept>

namespace portafilter::torch {
namespace {

pf_dtype DtypeOf(int32_t dtype) {
  if (dtype == Abi().aoti_torch_dtype_float32()) return {PF_FLOAT, 32, 1};
  if (dtype == Abi().aoti_torch_dtype_bfloat16()) return {PF_BFLOAT, 16, 1};
  if (dtype == Abi().aoti_torch_dtype_float16()) return {PF_FLOAT, 16, 1};
  if (dtype == Abi().aoti_torch_dtype_float64()) return {PF_FLOAT, 64, 1};
  throw std::runtime_error(
      "expected a tensor of float32, bfloat16, float16 or float64");
}

int32_t TorchDtypeOf(pf_dtype dtype) {
  if (dtype.bits == 32) return Abi().aoti_torch_dtype_float32();
  if (dtype.bits == 64) return Abi().aoti_torch_dtype_float64();
  return dtype.code == PF_BFLOAT ? Abi().aoti_torch_dtype_bfloat16()
                                 : Abi().aoti_torch_dtype_float16();
}

pf_device DeviceOf(int32_t type, int32_t index) {
  if (type == Abi().aoti_torch_device_type_cuda()) return {PF_CUDA, index};
  if (type == Abi().aoti_torch_device_type_cpu()) return {PF_CPU, 0};
  throw std::runtime_error("expected a tensor on the CPU or a CUDA device");
}

// Where PyTorch has the view's axis.
int TorchAxis(int axis, int ndim, bool channels_last) {
  if (!channels_last || axis == 0) return axis;
  return axis == ndim - 1 ? 1 : axis + 1;
}

}  // namespace

Operand::Operand(OwnedTensor tensor, bool channels_last)
    : tensor_(std::move(tensor)) {
  TensorObject* object = tensor_.get();
  int32_t dtype = 0;
  int64_t ndim = 0;
  int64_t* shape = nullptr;
  int64_t* strides = nullptr;
  const void* data = nullptr;
  PF_TORCH(aoti_torch_get_dim, object, &ndim);
  PF_TORCH(aoti_torch_get_sizes, object, &shape);
  PF_TORCH(aoti_torch_get_strides, object, &strides);
  PF_TORCH(torch_get_const_data_ptr, object, &data);
  PF_TORCH(aoti_torch_get_dtype, object, &dtype);
  PF_TORCH(aoti_torch_get_device_type, object, &torch_device_type_);
  PF_TORCH(aoti_torch_get_device_index, object, &torch_device_index_);
  if (ndim > kMaxAxes) {
    throw std::runtime_error(
        StrCat("expected at most ", kMaxAxes, " axes, but got ", ndim));
  }
  view_ = {.data = const_cast<void*>(data),
           .device = DeviceOf(torch_device_type_, torch_device_index_),
           .ndim = static_cast<int32_t>(ndim),
           .dtype = DtypeOf(dtype)};
  for (int axis = 0; axis < ndim; ++axis) {
    shape_[axis] = shape[TorchAxis(axis, view_.ndim, channels_last)];
    strides_[axis] = strides[TorchAxis(axis, view_.ndim, channels_last)];
  }
}

Operand Operand::Empty(const pf_spec& spec, const Operand& like,
                       bool channels_last) {
  std::array<int64_t, PF_MAX_NDIM> shape = {};
  std::array<int64_t, PF_MAX_NDIM> strides = {};
  int64_t size = 1;
  for (int axis = spec.ndim - 1; axis >= 0; --axis) {
    shape[TorchAxis(axis, spec.ndim, channels_last)] = spec.shape[axis];
    strides[TorchAxis(axis, spec.ndim, channels_last)] = size;
    size *= std::max<int64_t>(spec.shape[axis], 1);
  }
  TensorObject* made = nullptr;
  if (Abi().aoti_torch_empty_strided(
          spec.ndim, shape.data(), strides.data(), TorchDtypeOf(spec.dtype),
          like.torch_device_type_, like.torch_device_index_, &made) != 0) {
    throw OutOfMemoryError(like.view_.device.device_type == PF_CUDA,
                           StrCat("PyTorch cannot allocate a tensor of ",
                                  FormatBytes(size * spec.dtype.bits / 8)));
  }
  return {OwnedTensor(made), channels_last};
}

Operand Operand::Dense(bool channels_last) && {
  pf_spec spec = {.dtype = view_.dtype, .ndim = view_.ndim};
  bool is_dense = true;
  int64_t size = 1;
  for (int axis = view_.ndim - 1; axis >= 0; --axis) {
    spec.shape[axis] = shape_[axis];
    is_dense = is_dense && (shape_[axis] == 1 || strides_[axis] == size);
    size *= shape_[axis];
  }
  if (is_dense) return std::move(*this);
  Operand copy = Empty(spec, *this, channels_last);
  PF_TORCH(aoti_torch_copy_, copy.tensor_.get(), tensor_.get(), 0);
  return copy;
}

pf_tensor Operand::view() const {
  pf_tensor view = view_;
  view.shape = shape_.data();
  view.strides = strides_.data();
  return view;
}

}  // namespace portafilter::torch
