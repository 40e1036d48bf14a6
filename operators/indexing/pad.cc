#include <algorithm>
#include <bit>

#include "operators/common/axes.h"
#include "operators/common/definition.h"
#include "operators/common/window.h"
#include "operators/indexing/indexing.h"
#include "operators/indexing/remap.h"

namespace portafilter {
namespace {

StatusOr<Border> ParseBorder(const Arguments& args) {
  PF_ASSIGN_OR_RETURN(
      const int index,
      ParseChoice(args, "mode", {"constant", "reflect", "edge", "wrap"}));
  return static_cast<Border>(index);
}

// A negative pad crops, before the other end is padded.
Status PadAxis(Border border, int64_t head, int64_t tail, AxisMap& axis) {
  const auto [least, most] = std::minmax(head, tail);
  if (least < -kMaxElements || most > kMaxElements ||
      axis.in + head + tail < 0) {
    return InvalidArgument("pads of ", head, " and ", tail,
                           " do not suit an axis of size ", axis.in);
  }
  axis.out = axis.in + head + tail;
  axis.start = -head;
  if (border == Border::kConstant || most <= 0) return OkStatus();
  axis.border = border;
  axis.cropped = std::max<int64_t>(-head, 0);
  axis.start -= axis.cropped;
  axis.length = axis.in + std::min<int64_t>(least, 0);
  if (axis.length > 0) return OkStatus();
  return InvalidArgument("only a constant can pad an axis that is empty");
}

StatusOr<Remapping> PadAxes(const Arguments& args, const Shape& shape,
                            std::span<const int64_t> listed,
                            std::span<const int64_t> pads) {
  PF_ASSIGN_OR_RETURN(const Border border, ParseBorder(args));
  PF_ASSIGN_OR_RETURN(const std::vector<int> axes,
                      ParseStoredAxes(args, listed, shape.size()));
  if (pads.size() != 2 * axes.size()) {
    return InvalidArgument("there are ", pads.size(), " pads; expected ",
                           2 * axes.size());
  }
  Remapping remapping(shape);
  for (size_t i = 0; i < axes.size(); ++i) {
    PF_RETURN_IF_ERROR(PadAxis(border, pads[i], pads[axes.size() + i],
                               remapping.axes[axes[i]]));
  }
  return remapping;
}

StatusOr<Remapping> PlanPad(const Arguments& args, const TensorSpecs& inputs) {
  const std::vector<int64_t> all;
  PF_ASSIGN_OR_RETURN(
      Remapping remapping,
      PadAxes(args, inputs[0].shape, inputs.size() > 3 ? inputs[3].values : all,
              inputs[1].values));
  if (inputs.size() > 2 && !inputs[2].values.empty()) {
    PF_RETURN_IF_ERROR(CheckCount("value", inputs[2], 1));
    remapping.constant = inputs[2];
  }
  return remapping;
}

StatusOr<std::vector<int64_t>> ParseImagePads(const Arguments& args) {
  std::vector<int64_t> pads(args.Ints("pads").begin(), args.Ints("pads").end());
  if (!pads.empty()) return pads;
  for (const char* side : {"pad_t", "pad_l", "pad_b", "pad_r"}) {
    if (args.Has("pad") && args.Has(side)) {
      return InvalidArgument("give either 'pad' or '", side, "', not both");
    }
    pads.push_back(args.Int(args.Has("pad") ? "pad" : side));
  }
  return pads;
}

StatusOr<Remapping> PlanPadImage(const Arguments& args,
                                 const TensorSpecs& inputs) {
  const Shape& shape = inputs[0].shape;
  if (shape.size() != 4) {
    return InvalidArgument("X has rank ", shape.size(), "; expected 4");
  }
  PF_ASSIGN_OR_RETURN(const std::vector<int64_t> pads, ParseImagePads(args));
  PF_ASSIGN_OR_RETURN(Remapping remapping,
                      PadAxes(args, shape, Shape{2, 3}, pads));
  remapping.constant = {
      DataType::kFloat64, {}, {std::bit_cast<int64_t>(args.Float("value"))}};
  return remapping;
}

template <RemapPlanner kPlan>
std::optional<std::vector<int64_t>> ZeroPadding(const Arguments& args,
                                                const TensorSpecs& inputs) {
  const StatusOr<Remapping> remapping = kPlan(args, inputs);
  if (!remapping.ok() || remapping->constant.NumberAt(0) != 0)
    return std::nullopt;
  const std::vector<AxisMap>& axes = remapping->axes;
  std::vector<int64_t> pads(2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].border != Border::kConstant) return std::nullopt;
    pads[i] = -axes[i].start;
    pads[axes.size() + i] = axes[i].out - axes[i].in - pads[i];
  }
  return pads;
}

template <RemapPlanner kPlan>
Status AddPad(Registry& registry, Schema schema) {
  schema.args.insert(schema.args.begin(),
                     {"mode", ArgType::kString,
                      "`constant`, `reflect`, `edge` or `wrap`.", "constant"});
  schema.check = [](const Arguments& args) {
    PF_RETURN_IF_ERROR(ParseBorder(args).status());
    return ParseOrder(args).status();
  };
  schema.traits = Always({.layout = LayoutRule::kOrderArgument,
                          .sixteen_bits = true,
                          .zero_padding = ZeroPadding<kPlan>});
  return AddRemapping(registry, std::move(schema), kPlan);
}

}  // namespace

Status RegisterPads(Registry& registry) {
  using enum ArgType;
  PF_RETURN_IF_ERROR(AddPad<PlanPad>(
      registry,
      {.type = "Pad",
       .doc = "Pads any axes, as ONNX's operator does. A negative pad crops.",
       .inputs =
           {SizesPort("pads", "All the heads, and then all the tails."),
            NumbersPort("value", "The constant. If absent or empty, 0.", true),
            SizesPort("axes", "Those that are padded; all by default.", true)},
       .args = {StorageArgSpec()}}));
  return AddPad<PlanPadImage>(
      registry, {.type = "PadImage",
                 .doc = "Pads the height and the width of images of rank 4.",
                 .args = {{"value", kFloat, "The constant.", 0.0},
                          {"pads", kInts, "Top, left, bottom and right."},
                          {"pad", kInt, "One value for all of `pads`."},
                          {"pad_t", kInt, "The top alone."},
                          {"pad_l", kInt, "The left."},
                          {"pad_b", kInt, "The bottom."},
                          {"pad_r", kInt, "The right."},
                          OrderArgSpec()}});
}

}  // namespace portafilter
