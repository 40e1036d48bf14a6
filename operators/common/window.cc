#include "operators/common/window.h"

#include <algorithm>
#include <span>

#include "core/host_device.h"
#include "core/log.h"

namespace portafilter {
namespace {

// Keeps products of two settings far from overflow.
constexpr int64_t kMaxSetting = int64_t{1} << 30;

// A setting has a list form, a scalar form and a per-axis form. The last two
// describe two spatial axes.
struct Setting {
  std::string list() const { return name + "s"; }

  std::string name;
  std::vector<std::string> per_axis;
};

Setting AxisSetting(const std::string& name) {
  return {name, {name + "_h", name + "_w"}};
}

Setting PadSetting() { return {"pad", {"pad_t", "pad_l", "pad_b", "pad_r"}}; }

std::vector<ArgSpec> SpecsOf(const Setting& setting, const std::string& doc) {
  std::vector<ArgSpec> specs = {
      {setting.list(), ArgType::kInts, doc},
      {setting.name, ArgType::kInt,
       StrCat("In 2D, one value for all of `", setting.list(), "`.")}};
  for (const std::string& name : setting.per_axis) {
    specs.push_back(
        {name, ArgType::kInt,
         StrCat("In 2D; counts only if all of `",
                StrJoin(setting.per_axis, "`, `"), "` are given.")});
  }
  return specs;
}

// Empty if the setting is not given. The scalar leaves a list of `full_size`
// values alone.
StatusOr<std::vector<int64_t>> ReadSetting(const Arguments& args,
                                           const Setting& setting,
                                           size_t full_size) {
  const std::span<const int64_t> list = args.Ints(setting.list());
  std::vector<int64_t> values(list.begin(), list.end());
  const size_t axis_count = setting.per_axis.size();
  if (args.Has(setting.name)) {
    if (values.size() < axis_count && values.size() != full_size) {
      values.resize(axis_count, args.Int(setting.name));
    }
    return values;
  }
  std::vector<std::string> given;
  std::copy_if(setting.per_axis.begin(), setting.per_axis.end(),
               std::back_inserter(given),
               [&](const std::string& name) { return args.Has(name); });
  if (given.size() == axis_count) {
    if (!values.empty()) {
      return InvalidArgument("give either '", setting.list(), "' or ",
                             StrJoin(given, " and "), ", not both");
    }
    for (const std::string& name : given) values.push_back(args.Int(name));
  } else if (!given.empty()) {
    WarnOnce(StrCat(args.type(), " ignores ", StrJoin(given, " and "),
                    ": they count only if all of ",
                    StrJoin(setting.per_axis, ", "), " are given"));
  }
  return values;
}

Status CheckRange(const Setting& setting, const std::vector<int64_t>& values,
                  int64_t least) {
  for (const int64_t value : values) {
    if (value < least || value > kMaxSetting) {
      return InvalidArgument("each ", setting.name, " must be from ", least,
                             " to 2^30, but one is ", value);
    }
  }
  return OkStatus();
}

// Empty if the setting is not given.
StatusOr<std::vector<int64_t>> ReadChecked(const Arguments& args,
                                           const Setting& setting, int rank,
                                           int64_t least) {
  const size_t count = rank * setting.per_axis.size() / 2;
  PF_ASSIGN_OR_RETURN(auto values, ReadSetting(args, setting, count));
  if (!values.empty() && values.size() != count) {
    return InvalidArgument(
        "a kernel of ", rank, " spatial axes needs ", count, " values in '",
        setting.list(), "', but got ", values.size(),
        args.Ints(setting.list()).empty()
            ? StrCat(" ('", setting.name, "' serves 2D only)")
            : "");
  }
  PF_RETURN_IF_ERROR(CheckRange(setting, values, least));
  return values;
}

StatusOr<std::vector<int64_t>> ParseKernel(const Arguments& args) {
  const Setting setting = AxisSetting("kernel");
  PF_ASSIGN_OR_RETURN(auto kernel, ReadSetting(args, setting, 2));
  if (kernel.empty()) {
    return InvalidArgument(
        "the kernel size is missing: give 'kernel', 'kernels', or 'kernel_h' "
        "and 'kernel_w'");
  }
  if (kernel.size() > kMaxSpatialAxes) {
    return InvalidArgument("'kernels' has ", kernel.size(),
                           " values; expected 1 to ", kMaxSpatialAxes);
  }
  PF_RETURN_IF_ERROR(CheckRange(setting, kernel, 1));
  return kernel;
}

Status ParsePadding(const Arguments& args, Window& window) {
  const int64_t legacy = args.Int("legacy_pad");
  if (legacy < 0 || legacy > static_cast<int>(LegacyPad::kCaffePooling)) {
    return InvalidArgument("'legacy_pad' is ", legacy,
                           "; expected 0 (not set), 1 (VALID), 2 (SAME) or 3 "
                           "(Caffe's pooling)");
  }
  window.legacy_pad = static_cast<LegacyPad>(legacy);
  const int rank = window.rank();
  PF_ASSIGN_OR_RETURN(auto pads, ReadChecked(args, PadSetting(), rank, 0));
  if (!pads.empty() && (window.legacy_pad == LegacyPad::kValid ||
                        window.legacy_pad == LegacyPad::kSame)) {
    return InvalidArgument(
        "pads cannot be given with 'legacy_pad' 1 (VALID) or 2 (SAME)");
  }
  const std::string automatic = ToLower(args.String("auto_pad"));
  if (automatic == "same_upper" || automatic == "same_lower") {
    window.auto_pad =
        automatic == "same_upper" ? AutoPad::kSameUpper : AutoPad::kSameLower;
    if (!pads.empty() || legacy != 0) {
      return InvalidArgument("'auto_pad' excludes pads and 'legacy_pad'");
    }
  } else if (automatic != "notset") {
    return InvalidArgument("'auto_pad' is '", args.String("auto_pad"),
                           "'; expected NOTSET, SAME_UPPER or SAME_LOWER");
  }
  pads.resize(size_t{2} * rank, 0);
  window.pad_head.assign(pads.begin(), pads.begin() + rank);
  window.pad_tail.assign(pads.begin() + rank, pads.end());
  return OkStatus();
}

}  // namespace

ArgSpec OrderArgSpec() {
  return {"order", ArgType::kString,
          "`NCHW` (channels first) or `NHWC` (channels last), at any rank.",
          "NCHW"};
}

StatusOr<Order> ParseOrder(const Arguments& args) {
  const std::string order = ToLower(args.String("order"));
  if (order == "nchw") return Order::kNchw;
  if (order == "nhwc") return Order::kNhwc;
  return InvalidArgument("argument 'order' is '", args.String("order"),
                         "'; expected NCHW or NHWC");
}

std::vector<ArgSpec> AxisArgSpecs(const std::string& setting,
                                  const std::string& doc) {
  return SpecsOf(AxisSetting(setting), doc);
}

StatusOr<std::vector<int64_t>> ParseAxisValues(const Arguments& args,
                                               const std::string& setting,
                                               int rank, int64_t least) {
  PF_ASSIGN_OR_RETURN(auto values,
                      ReadChecked(args, AxisSetting(setting), rank, least));
  values.resize(rank, least);
  return values;
}

std::vector<ArgSpec> WindowArgSpecs() {
  std::vector<ArgSpec> specs;
  for (const std::vector<ArgSpec>& forms : {
           AxisArgSpecs("kernel",
                        "The window's size on each of 1 to 3 spatial axes."),
           AxisArgSpecs("stride", "The step on each axis; 1 by default."),
           AxisArgSpecs("dilation",
                        "The spacing of the taps on each axis; 1 by default."),
           SpecsOf(PadSetting(),
                   "The padding at the head of each axis, then at the tail of "
                   "each; 0 by default."),
       }) {
    specs.insert(specs.end(), forms.begin(), forms.end());
  }
  specs.push_back({"legacy_pad", ArgType::kInt,
                   "0: explicit pads. 1 (VALID): none. 2 (SAME): the output is "
                   "ceil(input / stride). 3: Caffe's pooling, which rounds the "
                   "output size up.",
                   0});
  specs.push_back({"auto_pad", ArgType::kString,
                   "`SAME_UPPER` or `SAME_LOWER`, as in ONNX: pads so that the "
                   "stride alone changes the size. An odd position goes to the "
                   "tail, or to the head.",
                   "NOTSET"});
  specs.push_back(OrderArgSpec());
  return specs;
}

StatusOr<Window> ParseWindow(const Arguments& args) {
  Window window;
  PF_ASSIGN_OR_RETURN(window.order, ParseOrder(args));
  PF_ASSIGN_OR_RETURN(window.kernel, ParseKernel(args));
  const int rank = window.rank();
  PF_ASSIGN_OR_RETURN(window.stride, ParseAxisValues(args, "stride", rank, 1));
  PF_ASSIGN_OR_RETURN(window.dilation,
                      ParseAxisValues(args, "dilation", rank, 1));
  PF_RETURN_IF_ERROR(ParsePadding(args, window));
  return window;
}

StatusOr<WindowExtent> SlideWindow(const Window& window, int axis,
                                   int64_t size) {
  const int64_t reach = window.reach(axis);
  const int64_t stride = window.stride[axis];
  if (window.legacy_pad == LegacyPad::kSame && size > 0) {
    const int64_t out = CeilDiv(size, stride);
    const int64_t total = (out - 1) * stride + reach - size;
    return WindowExtent{out, total / 2, total - total / 2};
  }
  if (window.auto_pad != AutoPad::kNotSet && size > 0) {
    const int64_t out = CeilDiv(size, stride);
    const int64_t total =
        std::max<int64_t>((out - 1) * stride + reach - size, 0);
    return WindowExtent{out, window.HeadOf(total),
                        total - window.HeadOf(total)};
  }
  const bool is_caffes = window.legacy_pad == LegacyPad::kCaffePooling;
  const bool rounds_up = is_caffes || window.ceil_mode;
  const int64_t head = window.pad_head[axis];
  const int64_t tail = is_caffes ? head : window.pad_tail[axis];
  const int64_t room = size + head + tail - reach;
  if (room < (rounds_up ? 1 - stride : 0)) {
    return InvalidArgument("on spatial axis ", axis, " the kernel spans ",
                           reach, " positions, but the padded input has only ",
                           size + head + tail);
  }
  if (!rounds_up) return WindowExtent{room / stride + 1, head, tail};

  int64_t out = (room + stride - 1) / stride + 1;
  // The last window must start inside the input or its head padding.
  if ((head > 0 || !is_caffes) && (out - 1) * stride >= size + head) --out;
  if (!is_caffes) return WindowExtent{out, head, tail};
  return WindowExtent{out, head,
                      std::max(tail, (out - 1) * stride + reach - size - head)};
}

}  // namespace portafilter
