// The arguments of a sliding window, which convolutions and pools share.
#ifndef PORTAFILTER_OPERATORS_COMMON_WINDOW_H_
#define PORTAFILTER_OPERATORS_COMMON_WINDOW_H_

#include <cstdint>
#include <string>
#include <vector>

#include "core/arguments.h"
#include "core/status.h"
#include "operators/common/order.h"

namespace portafilter {

inline constexpr int kMaxSpatialAxes = 3;

// The values of `legacy_pad`.
enum class LegacyPad { kNotSet = 0, kValid = 1, kSame = 2, kCaffePooling = 3 };

// The values of `auto_pad`: which end gets the odd position of padding.
enum class AutoPad { kNotSet, kSameUpper, kSameLower };

// Each list has one value for each spatial axis.
struct Window {
  int rank() const { return static_cast<int>(kernel.size()); }
  // How many input positions the dilated kernel spans.
  int64_t reach(int axis) const {
    return dilation[axis] * (kernel[axis] - 1) + 1;
  }

  // Whether the pads are all there is to the padding, at any size.
  bool has_plain_pads() const {
    return legacy_pad == LegacyPad::kNotSet && auto_pad == AutoPad::kNotSet;
  }
  // The head's share of the padding that `auto_pad` adds.
  int64_t HeadOf(int64_t padding) const {
    return auto_pad == AutoPad::kSameUpper ? padding / 2
                                           : padding - padding / 2;
  }

  std::vector<int64_t> kernel;
  std::vector<int64_t> stride;
  std::vector<int64_t> dilation;
  std::vector<int64_t> pad_head;
  std::vector<int64_t> pad_tail;
  LegacyPad legacy_pad = LegacyPad::kNotSet;
  Order order = Order::kNchw;
  AutoPad auto_pad = AutoPad::kNotSet;
  // Whether a last window may reach beyond the padding, in a pool.
  bool ceil_mode = false;
};

ArgSpec OrderArgSpec();
StatusOr<Order> ParseOrder(const Arguments& args);

// Declares the forms of a setting such as "stride": `strides`, `stride`,
// `stride_h` and `stride_w`.
std::vector<ArgSpec> AxisArgSpecs(const std::string& setting,
                                  const std::string& doc);

// Reads such a setting with Caffe2's precedence, as `rank` values of at least
// `least`, which is also the default.
StatusOr<std::vector<int64_t>> ParseAxisValues(const Arguments& args,
                                               const std::string& setting,
                                               int rank, int64_t least);

// Declares the kernel, stride, dilation, padding and `order`.
std::vector<ArgSpec> WindowArgSpecs();
StatusOr<Window> ParseWindow(const Arguments& args);

// One axis of the output. Under SAME the pads may be negative, which crops.
struct WindowExtent {
  int64_t out = 0;
  int64_t pad_head = 0;
  int64_t pad_tail = 0;
};

// Slides the window along an axis of `size` positions.
StatusOr<WindowExtent> SlideWindow(const Window& window, int axis,
                                   int64_t size);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_WINDOW_H_
