#include "operators/pool/layout.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "operators/common/window.h"

namespace portafilter {
namespace {

// Refuses every form of `setting` that holds another value than `only`.
Status CheckAllEqual(const Arguments& args, const std::string& setting,
                     int64_t only, const char* why) {
  for (const ArgSpec& spec : WindowArgSpecs()) {
    if (!spec.name.starts_with(setting) || !args.Has(spec.name)) continue;
    const int64_t single = args.Int(spec.name);
    for (const int64_t value : spec.type == ArgType::kInts
                                   ? args.Ints(spec.name)
                                   : std::span(&single, 1)) {
      if (value != only) {
        return InvalidArgument("argument '", spec.name, "' is ", value,
                               ", but must be ", only, " ", why);
      }
    }
  }
  return OkStatus();
}

// Under `global_pooling`, the kernel is the image.
StatusOr<Window> ParsePoolWindow(const Arguments& args, const Shape& x_shape) {
  if (!args.Bool("global_pooling")) {
    PF_ASSIGN_OR_RETURN(Window window, ParseWindow(args));
    window.ceil_mode = args.Bool("ceil_mode");
    return window;
  }
  const int64_t rank = std::ssize(x_shape) - 2;
  if (rank < 1 || rank > kMaxSpatialAxes) {
    return InvalidArgument("X has rank ", x_shape.size(), "; expected 3 to ",
                           kMaxSpatialAxes + 2);
  }
  PF_ASSIGN_OR_RETURN(const Order order, ParseOrder(args));
  const auto image = x_shape.begin() + (order == Order::kNchw ? 2 : 1);
  const Shape ones(rank, 1);
  const Shape zeros(rank, 0);
  return Window{Shape(image, image + rank), ones, ones, zeros, zeros,
                LegacyPad::kNotSet,         order};
}

}  // namespace

std::vector<ArgSpec> PoolArgSpecs() {
  std::vector<ArgSpec> specs = WindowArgSpecs();
  specs.push_back({"ceil_mode", ArgType::kInt,
                   "1 rounds the output size up, as ONNX and PyTorch do. What "
                   "then lies beyond the padding is never counted.",
                   0});
  specs.push_back({"global_pooling", ArgType::kInt,
                   "1: one window holds the whole image, whatever the kernel. "
                   "Strides must then be 1, and pads 0.",
                   0});
  return specs;
}

Status CheckPoolArgs(const Arguments& args) {
  if (args.num_inputs() > 1) {
    PF_RETURN_IF_ERROR(CheckAllEqual(args, "dilation", 1, "in a gradient"));
    if (args.Bool("ceil_mode") && args.Bool("count_include_pad")) {
      return InvalidArgument(
          "a gradient takes only one of 'ceil_mode' and 'count_include_pad'");
    }
  }
  if (args.Bool("global_pooling")) {
    const char* why = "with 'global_pooling'";
    PF_RETURN_IF_ERROR(CheckAllEqual(args, "dilation", 1, why));
    PF_RETURN_IF_ERROR(CheckAllEqual(args, "stride", 1, why));
    PF_RETURN_IF_ERROR(CheckAllEqual(args, "pad", 0, why));
    return ParseOrder(args).status();
  }
  PF_ASSIGN_OR_RETURN(const Window window, ParseWindow(args));
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t pad = std::max(window.pad_head[axis], window.pad_tail[axis]);
    if (pad >= window.reach(axis)) {
      return InvalidArgument("on spatial axis ", axis, " a pad is ", pad,
                             ", but must be below the kernel size ",
                             window.reach(axis));
    }
  }
  return OkStatus();
}

StatusOr<PoolLayout> LayOutPool(const Arguments& args, const Shape& x_shape) {
  PF_ASSIGN_OR_RETURN(const Window window, ParsePoolWindow(args, x_shape));
  const int rank = window.rank();
  if (std::ssize(x_shape) != rank + 2) {
    return InvalidArgument("X has rank ", x_shape.size(), ", but a kernel of ",
                           rank, " spatial axes needs rank ", rank + 2);
  }
  const bool channels_first = window.order == Order::kNchw;
  const int first = channels_first ? 2 : 1;
  const bool has_images =
      x_shape[0] > 0 && x_shape[channels_first ? 1 : rank + 1] > 0;

  PoolLayout layout = {.y_shape = x_shape};
  std::array<PoolAxis, kMaxSpatialAxes> axes;
  bool whole_image = true;
  bool is_irregular = false;
  for (int i = 0; i < rank; ++i) {
    const int64_t size = x_shape[first + i];
    PF_ASSIGN_OR_RETURN(const WindowExtent extent,
                        SlideWindow(window, i, size));
    PoolAxis& axis = axes[kMaxSpatialAxes - rank + i];
    axis = {WideDivisor(size),
            WideDivisor(extent.out),
            WideDivisor(window.stride[i]),
            window.reach(i),
            extent.pad_head,
            extent.pad_tail,
            window.dilation[i]};
    is_irregular |= window.dilation[i] > 1 ||
                    (window.ceil_mode && args.Bool("count_include_pad"));
    if (has_images && (size == 0 || axis.InputsOf(extent.out - 1).size() < 1)) {
      return InvalidArgument("on spatial axis ", i, ", of size ", size,
                             ", the last window holds no input");
    }
    whole_image &= extent.out == 1 && axis.InputsOf(0).size() == size;
    layout.y_shape[first + i] = extent.out;
    layout.kernel_volume *= static_cast<double>(axis.kernel);
  }
  PF_RETURN_IF_ERROR(CheckShape(layout.y_shape).WithContext("output Y"));
  layout.geometry = {{WideDivisor(channels_first ? 1 : x_shape.back()), axes[0],
                      axes[1], axes[2]},
                     NumElements(x_shape),
                     NumElements(layout.y_shape),
                     whole_image,
                     is_irregular};
  return layout;
}

}  // namespace portafilter
