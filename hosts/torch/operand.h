// A PyTorch tensor as the plugin sees it.
#ifndef PORTAFILTER_HOSTS_TORCH_OPERAND_H_
#define PORTAFILTER_HOSTS_TORCH_OPERAND_H_

#include <portafilter.h>

#include <array>
#include <cstdint>
#include <utility>

#include "hosts/torch/stable_abi.h"

namespace portafilter::torch {

// PyTorch always lists the channels second, and tells the layout by strides.
// With `channels_last` the view lists them last, as the order NHWC does. Errors
// are thrown.
class Operand {
 public:
  Operand(OwnedTensor tensor, bool channels_last);

  // A new tensor whose view is dense, on the device of `like`.
  static Operand Empty(const pf_spec& spec, const Operand& like,
                       bool channels_last);

  // Itself if its view is dense, or else a copy that is. The plugin takes any
  // strides, but PyTorch's copies are the faster ones.
  Operand Dense(bool channels_last) &&;

  // It points into this object.
  pf_tensor view() const;

  OwnedTensor Release() && { return std::move(tensor_); }

 private:
  static constexpr int kMaxAxes = 5;
  using Axes = std::array<int64_t, kMaxAxes>;

  OwnedTensor tensor_;
  int32_t torch_device_type_ = 0;
  int32_t torch_device_index_ = 0;
  pf_tensor view_ = {};
  Axes shape_ = {};
  Axes strides_ = {};
};

}  // namespace portafilter::torch

#endif  // PORTAFILTER_HOSTS_TORCH_OPERAND_H_
