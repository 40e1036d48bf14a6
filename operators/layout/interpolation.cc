#include "operators/layout/interpolation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "operators/common/axes.h"
#include "operators/common/definition.h"
#include "operators/common/device_table.h"
#include "operators/common/window.h"
#include "operators/layout/interpolation_job.h"

namespace portafilter {
namespace {

constexpr int64_t kLongestAxis = std::numeric_limits<int32_t>::max();

// Each is in the order of its argument's words.
enum Filter { kNearest, kLinear, kCubic };
enum Mapping {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kCropAndResize,
  kHalfPixelForNearest
};
enum Rounding { kTiesDown, kTiesUp, kDown, kUp };
enum Aspect { kStretch, kNotLarger, kNotSmaller };

struct Modes {
  int filter;
  int mapping;
  int rounding;
  int aspect;
};

StatusOr<Modes> ParseModes(const Arguments& args) {
  Modes modes = {};
  PF_ASSIGN_OR_RETURN(
      modes.filter, ParseChoice(args, "mode", {"nearest", "linear", "cubic"}));
  PF_ASSIGN_OR_RETURN(
      modes.mapping,
      ParseChoice(args, "coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                   "align_corners", "asymmetric", "tf_crop_and_resize",
                   "tf_half_pixel_for_nn"}));
  PF_ASSIGN_OR_RETURN(modes.rounding,
                      ParseChoice(args, "nearest_mode",
                                  {"round_prefer_floor", "round_prefer_ceil",
                                   "floor", "ceil"}));
  PF_ASSIGN_OR_RETURN(modes.aspect,
                      ParseChoice(args, "keep_aspect_ratio_policy",
                                  {"stretch", "not_larger", "not_smaller"}));
  PF_RETURN_IF_ERROR(ParseOrder(args).status());
  return modes;
}

struct ResizedExtent {
  bool changes() const {
    return in != out || scale != 1 || start != 0 || end != 1;
  }

  // Where output `at` lies in the input.
  template <typename V>
  V Position(int mapping, int64_t at) const {
    const auto x = static_cast<V>(at);
    const auto factor = static_cast<V>(scale);
    const auto span = static_cast<V>(in - 1);
    const V centered = (x + V{0.5}) / factor - V{0.5};
    switch (mapping) {
      case kHalfPixel:
        return centered;
      case kHalfPixelSymmetric:
        return centered + (in - out / factor) / 2;
      case kPytorchHalfPixel:
        return out > 1 ? centered : 0;
      case kAlignCorners:
        return out > 1 ? x * span / (out - 1) : 0;
      case kAsymmetric:
        return x / factor;
      case kCropAndResize:
        return static_cast<V>(out > 1 ? start * span +
                                            x * (end - start) * span / (out - 1)
                                      : (start + end) / 2 * span);
      default:
        return (x + V{0.5}) / factor;
    }
  }

  // In float32, as ONNX Runtime and PyTorch are, since that settles the ties.
  int64_t Nearest(const Modes& modes, int64_t at) const {
    const auto x = static_cast<double>(Position<float>(modes.mapping, at));
    const double rounded[] = {std::ceil(x - 0.5), std::floor(x + 0.5),
                              std::floor(x), std::ceil(x)};
    return static_cast<int64_t>(
        std::clamp(rounded[modes.rounding], 0.0, static_cast<double>(in - 1)));
  }

  int64_t in = 1;
  int64_t out = 1;
  double scale = 1;
  // Of the region, as shares of the input.
  double start = 0;
  double end = 1;
};

struct Resizing {
  Modes modes;
  std::vector<ResizedExtent> axes;
  int first = 0;  // The three axes from this one hold all that change.
};

Status ReadScales(const TensorSpec& scales, const std::vector<int>& listed,
                  Resizing& resizing) {
  for (size_t i = 0; i < listed.size(); ++i) {
    ResizedExtent& axis = resizing.axes[listed[i]];
    axis.scale = scales.NumberAt(i);
    if (axis.scale == 1) continue;
    // In float32, 10 * 0.7 is 7.
    const float size =
        static_cast<float>(axis.in) * static_cast<float>(axis.scale);
    if (!(axis.scale > 0) || !(size < static_cast<float>(kLongestAxis))) {
      return InvalidArgument("a scale is ", axis.scale,
                             "; expected one above 0 that gives under 2^31 "
                             "positions");
    }
    axis.out = static_cast<int64_t>(size);
  }
  return OkStatus();
}

Status ReadSizes(const TensorSpec& sizes, const std::vector<int>& listed,
                 Resizing& resizing) {
  PF_RETURN_IF_ERROR(CheckShape(sizes.values).WithContext("the sizes"));
  std::vector<double> scales;
  for (size_t i = 0; i < listed.size(); ++i) {
    ResizedExtent& axis = resizing.axes[listed[i]];
    axis.out = sizes.values[i];
    if (axis.out > kLongestAxis || (axis.in == 0 && axis.out > 0)) {
      return InvalidArgument("cannot resize an axis of ", axis.in, " to ",
                             axis.out);
    }
    if (axis.in > 0) axis.scale = static_cast<double>(axis.out) / axis.in;
    scales.push_back(axis.scale);
  }
  if (resizing.modes.aspect == kStretch || scales.empty()) return OkStatus();
  const auto [least, most] = std::ranges::minmax(scales);
  for (const int index : listed) {
    ResizedExtent& axis = resizing.axes[index];
    axis.scale = resizing.modes.aspect == kNotLarger ? least : most;
    axis.out = std::llround(std::min(axis.scale * axis.in, 0x1p62));
  }
  return OkStatus();
}

Status ReadRegion(const TensorSpecs& inputs, const std::vector<int>& listed,
                  Resizing& resizing) {
  if (inputs.size() < 3)
    return InvalidArgument("tf_crop_and_resize needs 'roi'");
  PF_RETURN_IF_ERROR(CheckCount("roi", inputs[2], 2 * listed.size()));
  for (size_t i = 0; i < listed.size(); ++i) {
    ResizedExtent& axis = resizing.axes[listed[i]];
    axis.start = inputs[2].NumberAt(i);
    axis.end = inputs[2].NumberAt(listed.size() + i);
    if (!(std::abs(axis.start) + std::abs(axis.end) < kLongestAxis)) {
      return InvalidArgument("'roi' holds ", axis.start, " to ", axis.end);
    }
  }
  return OkStatus();
}

StatusOr<Resizing> PlanResizing(const Arguments& args,
                                const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType({inputs[0]}));
  const Shape& shape = inputs[0].shape;
  Resizing resizing;
  PF_ASSIGN_OR_RETURN(resizing.modes, ParseModes(args));
  for (const int64_t size : shape) resizing.axes.push_back({size, size});
  PF_ASSIGN_OR_RETURN(const std::vector<int> listed,
                      ParseStoredAxes(args, args.Ints("axes"), shape.size()));
  PF_RETURN_IF_ERROR(CheckCount("target", inputs[1], listed.size()));
  PF_RETURN_IF_ERROR((IsFloat(inputs[1].type) ? ReadScales : ReadSizes)(
      inputs[1], listed, resizing));
  if (resizing.modes.mapping == kCropAndResize) {
    PF_RETURN_IF_ERROR(ReadRegion(inputs, listed, resizing));
  }
  // Channels last, what is resized must be as near together as channels first.
  PF_ASSIGN_OR_RETURN(const std::vector<int> all,
                      ParseStoredAxes(args, {}, shape.size()));
  std::vector<int> changed;
  for (const int axis : all) {
    const ResizedExtent& extent = resizing.axes[axis];
    if (extent.changes()) changed.push_back(axis);
    if (std::max(extent.in, extent.out) > kLongestAxis) {
      return Unsupported("it takes axes of under 2^31 positions");
    }
  }
  if (changed.empty()) return resizing;
  const auto [first, last] = std::ranges::minmax(changed);
  if (last - first > 2) {
    return Unsupported("it resizes at most three neighbouring axes");
  }
  resizing.first = std::max(last - 2, 0);
  return resizing;
}

double CubicWeight(double distance, double a) {
  if (distance >= 2) return 0;
  return distance <= 1
             ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
             : (((distance - 5) * distance + 8) * distance - 4) * a;
}

// Appends each output's taps, and returns how many one has.
template <typename V>
int64_t AppendTaps(const Arguments& args, const Modes& modes,
                   const ResizedExtent& axis,
                   std::vector<InterpolationTap<V>>& table) {
  const bool is_single = modes.filter == kNearest || !axis.changes();
  const double stretch = args.Bool("antialias") ? std::min(axis.scale, 1.0) : 1;
  const double radius = (modes.filter == kCubic ? 2 : 1) / stretch;
  const int64_t taps = is_single ? 1 : std::llround(std::ceil(2 * radius));
  const bool excludes_outside = args.Bool("exclude_outside");
  const double a = args.Float("cubic_coeff_a");
  for (int64_t at = 0; at < axis.out; ++at) {
    const auto x = axis.Position<double>(modes.mapping, at);
    if (!axis.changes()) {
      table.push_back({static_cast<int32_t>(at), 1});
    } else if (modes.mapping == kCropAndResize && (x < 0 || x > axis.in - 1)) {
      table.insert(table.end(), taps, {-1, 0});
    } else if (is_single) {
      table.push_back({static_cast<int32_t>(axis.Nearest(modes, at)), 1});
    } else {
      const auto first = static_cast<int64_t>(std::floor(x - radius)) + 1;
      double total = 0;
      for (int64_t source = first; source < first + taps; ++source) {
        const int64_t inside = std::clamp<int64_t>(source, 0, axis.in - 1);
        const double distance = std::abs(source - x) * stretch;
        double weight = modes.filter == kCubic ? CubicWeight(distance, a)
                                               : std::max(1 - distance, 0.0);
        if (excludes_outside && inside != source) weight = 0;
        table.push_back({static_cast<int32_t>(inside), static_cast<V>(weight)});
        total += weight;
      }
      for (auto& tap : std::span(table).last(taps)) {
        tap.weight = static_cast<V>(tap.weight / total);
      }
    }
  }
  return taps;
}

class ResizeOperator final : public Operator {
 public:
  explicit ResizeOperator(Arguments args) : args_(std::move(args)) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    table_.Clear();
    PF_ASSIGN_OR_RETURN(resizing_, PlanResizing(args_, inputs));
    return OkStatus();
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    Tensor& y = *outputs[0];
    if (y.size() == 0) return OkStatus();
    if (!table_.is_filled()) {
      PF_RETURN_IF_ERROR(y.type() == DataType::kFloat64
                             ? FillTable<double>(context)
                             : FillTable<float>(context));
    }
    return RunJob(context,
                  InterpolationJob{y.type(), geometry_, y.size(), table_.data(),
                                   inputs[0]->data(), y.mutable_data()});
  }

 private:
  template <typename V>
  Status FillTable(const Context& context) {
    std::vector<ResizedExtent> axes(resizing_.axes.begin() + resizing_.first,
                                    resizing_.axes.end());
    axes.resize(std::max<size_t>(axes.size(), 3));
    std::vector<InterpolationTap<V>> table;
    for (int i = 0; i < 3; ++i) {
      const int64_t first = std::ssize(table);
      const int64_t taps = AppendTaps(args_, resizing_.modes, axes[i], table);
      geometry_.axes[i] = {axes[i].in, WideDivisor(axes[i].out), taps, first};
    }
    int64_t inner = 1;
    for (size_t i = 3; i < axes.size(); ++i) inner *= axes[i].in;
    geometry_.inner = WideDivisor(inner);
    geometry_.outside_value =
        static_cast<float>(args_.Float("extrapolation_value"));
    return table_.Fill(context, table);
  }

  Arguments args_;
  Resizing resizing_;
  InterpolationGeometry geometry_;
  DeviceTable table_;
};

StatusOr<TensorSpecs> InferResize(const Arguments& args,
                                  const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const Resizing resizing, PlanResizing(args, inputs));
  TensorSpec y = {inputs[0].type};
  for (const ResizedExtent& axis : resizing.axes) y.shape.push_back(axis.out);
  return TensorSpecs{y};
}

std::optional<std::vector<int64_t>> RepeatsOf(const Arguments& args,
                                              const TensorSpecs& inputs) {
  const StatusOr<Resizing> resizing = PlanResizing(args, inputs);
  if (!resizing.ok()) return std::nullopt;
  const Modes& modes = resizing->modes;
  const bool is_centered =
      modes.mapping <= kPytorchHalfPixel && modes.rounding <= kTiesUp;
  if (modes.filter != kNearest ||
      !(is_centered ||
        (modes.mapping == kAsymmetric && modes.rounding == kDown))) {
    return std::nullopt;
  }
  std::vector<int64_t> repeats;
  for (const ResizedExtent& axis : resizing->axes) {
    if (axis.scale < 1 || axis.scale != std::floor(axis.scale))
      return std::nullopt;
    repeats.push_back(static_cast<int64_t>(axis.scale));
  }
  return repeats;
}

}  // namespace

Status RegisterInterpolation(Registry& registry) {
  using enum ArgType;
  return AddOnBothDevices(
      registry,
      {.type = "Resize",
       .doc =
           "Resizes up to three neighbouring axes. Its arguments are those of "
           "ONNX's operator.",
       .inputs = {{"X", "A float tensor."},
                  NumbersPort(
                      "target",
                      "For each axis, a float scale or an integer size."),
                  NumbersPort(
                      "roi",
                      "For `tf_crop_and_resize`: the starts and then the "
                      "ends, as shares of each axis.",
                      true)},
       .outputs = {{"Y", "Of X's type and rank."}},
       .args =
           {{"mode", kString, "`nearest`, `linear` or `cubic`.", "nearest"},
            {"coordinate_transformation_mode", kString,
             "Where an output lies in the input: `half_pixel`, "
             "`half_pixel_symmetric`, `pytorch_half_pixel`, `align_corners`, "
             "`asymmetric`, `tf_crop_and_resize` or `tf_half_pixel_for_nn`.",
             "half_pixel"},
            {"nearest_mode", kString,
             "`round_prefer_floor`, `round_prefer_ceil`, `floor` or `ceil`.",
             "round_prefer_floor"},
            {"cubic_coeff_a", kFloat, "The cubic filter's slope at 1.", -0.75},
            {"antialias", kInt, "1 widens the filter when it shrinks.", 0},
            {"exclude_outside", kInt,
             "1 drops the taps outside X, which otherwise read its edge.", 0},
            {"extrapolation_value", kFloat,
             "Of the outputs that `roi` puts outside X.", 0.0},
            {"axes", kInts,
             "Those that the other inputs list; all by default."},
            {"keep_aspect_ratio_policy", kString,
             "With sizes: `stretch`, or one scale for all that makes Y "
             "`not_larger` or `not_smaller`.",
             "stretch"},
            StorageArgSpec()},
       .check = [](const Arguments& args) { return ParseModes(args).status(); },
       .infer = InferResize,
       .traits = Always({.layout = LayoutRule::kOrderArgument,
                         .sixteen_bits = true,
                         .repeats = RepeatsOf})},
      MakeOperator<ResizeOperator>);
}

}  // namespace portafilter
