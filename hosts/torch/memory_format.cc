#include "hosts/torch/memory_format.h"

#include <algorithm>

namespace portafilter::torch {
namespace {

struct Axes {
  explicit Axes(const OwnedTensor& tensor) {
    PF_TORCH(aoti_torch_get_dim, tensor.get(), &count);
    PF_TORCH(aoti_torch_get_sizes, tensor.get(), &shape);
    PF_TORCH(aoti_torch_get_strides, tensor.get(), &strides);
  }

  // Whether the strides grow from C over W, H and D to N. Gaps are allowed.
  bool LieChannelsLast() const {
    if (count < 3) return false;
    int64_t spanned = strides[1] * shape[1];
    for (int64_t axis = count - 1; axis > 1; --axis) {
      if (spanned == 0 || strides[axis] < spanned) return false;
      spanned = strides[axis] * shape[axis];
    }
    // A sample of one value says nothing.
    return shape[0] > 0 && strides[0] >= spanned && spanned > strides[1];
  }

  bool AreContiguous() const {
    if (std::count(shape, shape + count, 0) > 0) return true;
    int64_t size = 1;
    for (int64_t axis = count - 1; axis >= 0; size *= shape[axis--]) {
      if (shape[axis] != 1 && strides[axis] != size) return false;
    }
    return true;
  }

  int64_t count = 0;
  int64_t* shape = nullptr;
  int64_t* strides = nullptr;
};

bool IsFloat64OnGpu(const OwnedTensor& tensor) {
  int32_t dtype = 0;
  int32_t device_type = 0;
  PF_TORCH(aoti_torch_get_dtype, tensor.get(), &dtype);
  PF_TORCH(aoti_torch_get_device_type, tensor.get(), &device_type);
  return dtype == Abi().aoti_torch_dtype_float64() &&
         device_type == Abi().aoti_torch_device_type_cuda();
}

}  // namespace

bool SuggestsChannelsLast(const OwnedTensor& input, const OwnedTensor& weight,
                          bool for_signals) {
  const Axes x(input);
  if (x.count < 4 && !for_signals) return false;
  // A 1D input is made contiguous first.
  const bool counts = x.count > 3 || x.AreContiguous();
  return ((counts && x.LieChannelsLast()) || Axes(weight).LieChannelsLast()) &&
         !IsFloat64OnGpu(input);
}

}  // namespace portafilter::torch
