// The types and strides of a problem's tensors.
#ifndef PORTAFILTER_OPERATORS_CONV_TENSOR_FORM_H_
#define PORTAFILTER_OPERATORS_CONV_TENSOR_FORM_H_

#include <array>
#include <cstdint>
#include <optional>

#include "core/data_type.h"
#include "core/host_device.h"
#include "operators/common/float_view.h"
#include "operators/conv/geometry.h"

namespace portafilter {

// Of the sample (W's filter), the channel, and the three spatial axes.
using TensorAxes = std::array<int64_t, 5>;

// How a tensor differs from the usual one, which is dense, in the problem's
// order and of the problem's type.
struct TensorForm {
  bool operator==(const TensorForm&) const = default;

  std::optional<DataType> type;
  // In elements. No two elements may share an address.
  std::optional<TensorAxes> strides;
};

// Reaches any tensor by the index that an element would have if it were dense.
// It is for code that must take every form, and need not be the fastest.
class TensorView {
 public:
  TensorView() = default;
  TensorView(DataType type, Order order, const TensorAxes& sizes,
             const std::optional<TensorAxes>& strides)
      : type_(type),
        is_dense_(!strides),
        layout_{order, sizes[1], sizes[2] * sizes[3] * sizes[4]},
        sizes_(sizes),
        strides_(strides.value_or(TensorAxes{})) {}

  TensorView At(const void* data) const {
    TensorView view = *this;
    view.data_ = const_cast<void*>(data);
    return view;
  }

  PF_HOST_DEVICE void* data() const { return data_; }
  PF_HOST_DEVICE DataType type() const { return type_; }
  PF_HOST_DEVICE const Layout& layout() const { return layout_; }
  const TensorAxes& sizes() const { return sizes_; }
  bool is_dense() const { return is_dense_; }
  int64_t size() const { return sizes_[0] * sizes_[1] * layout_.positions; }
  // From its first element to the end of its last.
  size_t bytes() const {
    return size() == 0 ? 0 : (Offset(size() - 1) + 1) * SizeOf(type_);
  }

  PF_HOST_DEVICE int64_t Offset(int64_t index) const {
    if (is_dense_) return index;
    const auto [sample, channel, position] = layout_.Locate(index);
    const int64_t row = position / sizes_[4];
    return sample * strides_[0] + channel * strides_[1] +
           row / sizes_[3] * strides_[2] + row % sizes_[3] * strides_[3] +
           position % sizes_[4] * strides_[4];
  }

  template <typename Real>
  PF_HOST_DEVICE Real Get(int64_t index) const {
    return FloatReader{type_, data_}.Get<Real>(Offset(index));
  }
  template <typename Real>
  PF_HOST_DEVICE void Set(int64_t index, Real value) const {
    FloatWriter{type_, data_}.Set(Offset(index), value);
  }

 private:
  void* data_ = nullptr;
  DataType type_ = DataType::kFloat32;
  bool is_dense_ = true;
  Layout layout_ = {};
  TensorAxes sizes_ = {};
  TensorAxes strides_ = {};
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_TENSOR_FORM_H_
