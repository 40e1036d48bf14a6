#include "hosts/torch/memory_format.h"

namespace portafilter::torch {
namespace {

// Whether the strides grow from C over W, H and D to N. Gaps are allowed.
bool LiesChannelsLast(const OwnedTensor& tensor) {
  int64_t ndim = 0;
  int64_t* shape = nullptr;
  int64_t* strides = nullptr;
  PF_TORCH(aoti_torch_get_dim, tensor.get(), &ndim);
  PF_TORCH(aoti_torch_get_sizes, tensor.get(), &shape);
  PF_TORCH(aoti_torch_get_strides, tensor.get(), &strides);
  if (ndim < 4) return false;
  int64_t spanned = strides[1] * shape[1];
  for (int64_t axis = ndim - 1; axis > 1; --axis) {
    if (spanned == 0 || strides[axis] < spanned) return false;
    spanned = strides[axis] * shape[axis];
  }
  // A sample of one value says nothing.
  return shape[0] > 0 && strides[0] >= spanned && spanned > strides[1];
}

bool IsFloat64OnGpu(const OwnedTensor& tensor) {
  int32_t dtype = 0;
  int32_t device_type = 0;
  PF_TORCH(aoti_torch_get_dtype, tensor.get(), &dtype);
  PF_TORCH(aoti_torch_get_device_type, tensor.get(), &device_type);
  return dtype == Abi().aoti_torch_dtype_float64() &&
         device_type == Abi().aoti_torch_device_type_cuda();
}

}  // namespace

bool SuggestsChannelsLast(const OwnedTensor& input, const OwnedTensor& weight) {
  return (LiesChannelsLast(input) || LiesChannelsLast(weight)) &&
         !IsFloat64OnGpu(input);
}

}  // namespace portafilter::torch
