#include <algorithm>
#include <numeric>

#include "operators/common/axes.h"
#include "operators/common/definition.h"
#include "operators/common/window.h"
#include "operators/indexing/indexing.h"
#include "operators/indexing/remap.h"

namespace portafilter {
namespace {

StatusOr<Remapping> PlanSlice(const Arguments& args,
                              const TensorSpecs& inputs) {
  const bool is_fed = inputs.size() > 1;
  const std::span<const int64_t> starts =
      is_fed ? inputs[1].values : args.Ints("starts");
  const std::span<const int64_t> ends =
      is_fed ? inputs[2].values : args.Ints("ends");
  Remapping remapping(inputs[0].shape);
  if (starts.size() != ends.size() || starts.size() > remapping.axes.size()) {
    return InvalidArgument(
        "there are ", starts.size(), " starts and ", ends.size(),
        " ends; expected as many of each, and at most ", remapping.axes.size());
  }
  for (size_t i = 0; i < starts.size(); ++i) {
    AxisMap& axis = remapping.axes[i];
    const auto position = [&](int64_t given) {
      return given < 0 ? axis.in + 1 + given : std::min(given, axis.in);
    };
    axis.start = position(starts[i]);
    if (axis.in > 0 && (axis.start < 0 || position(ends[i]) < axis.start)) {
      return InvalidArgument("axis ", i, ", of size ", axis.in,
                             ", has no slice from ", starts[i], " to ",
                             ends[i]);
    }
    if (axis.in > 0) axis.out = position(ends[i]) - axis.start;
  }
  return remapping;
}

Status CheckSliceArgs(const Arguments& args) {
  const bool has_arguments = args.Has("starts") || args.Has("ends");
  if (args.num_inputs() == (has_arguments ? 1 : 3)) return OkStatus();
  return InvalidArgument(
      "give 'starts' and 'ends' once: as arguments, or as two more inputs");
}

// As Python slices.
void SliceAxis(int64_t start, int64_t end, int64_t step, AxisMap& axis) {
  if (axis.in == 0) return;
  axis.step = std::clamp(step, -axis.in, axis.in);
  const int64_t back = step < 0 ? 1 : 0;
  axis.start = std::clamp<int64_t>(start < 0 ? start + axis.in : start, 0,
                                   axis.in - back);
  end = std::clamp(end < 0 ? end + axis.in : end, -back, axis.in - back);
  const int64_t distance = step < 0 ? axis.start - end : end - axis.start;
  axis.out = CeilDiv(std::max<int64_t>(distance, 0), std::abs(axis.step));
}

StatusOr<Remapping> PlanStridedSlice(const Arguments& args,
                                     const TensorSpecs& inputs) {
  Remapping remapping(inputs[0].shape);
  const size_t count = inputs[1].values.size();
  PF_RETURN_IF_ERROR(CheckCount("ends", inputs[2], count));
  std::vector<int64_t> listed(count);
  std::iota(listed.begin(), listed.end(), 0);
  if (inputs.size() > 3 && !inputs[3].values.empty()) {
    PF_RETURN_IF_ERROR(CheckCount("axes", inputs[3], count));
    listed = inputs[3].values;
  }
  if (inputs.size() > 4)
    PF_RETURN_IF_ERROR(CheckCount("steps", inputs[4], count));
  PF_ASSIGN_OR_RETURN(const std::vector<int> axes,
                      ParseStoredAxes(args, listed, remapping.axes.size()));
  for (size_t i = 0; i < count; ++i) {
    const int64_t step = inputs.size() > 4 ? inputs[4].values[i] : 1;
    if (step == 0) return InvalidArgument("a step is 0");
    SliceAxis(inputs[1].values[i], inputs[2].values[i], step,
              remapping.axes[axes[i]]);
  }
  return remapping;
}

StatusOr<Remapping> PlanGather(const Arguments& args,
                               const TensorSpecs& inputs) {
  Shape shape = inputs[0].shape;
  PF_ASSIGN_OR_RETURN(const int index, ParseAxis(args, "axis", shape.size()));
  Remapping remapping(shape);
  AxisMap& axis = remapping.axes[index];
  const int64_t least = args.Bool("wrap_indices") ? -axis.in : 0;
  for (const int64_t position : inputs[1].values) {
    if (position < least || position >= axis.in) {
      return InvalidArgument("an index is ", position, "; expected ", least,
                             " to ", axis.in - 1);
    }
    remapping.table.push_back(position < 0 ? position + axis.in : position);
  }
  axis.out = std::ssize(remapping.table);
  axis.reads_table = true;
  shape.insert(shape.erase(shape.begin() + index), inputs[1].shape.begin(),
               inputs[1].shape.end());
  remapping.result = shape;
  return remapping;
}

}  // namespace

Status RegisterSelections(Registry& registry) {
  PF_RETURN_IF_ERROR(AddRemapping(
      registry,
      {.type = "Slice",
       .doc = "Takes a range of each of the first axes. A negative position "
              "counts "
              "from beyond the end, so -1 is the end itself.",
       .inputs = {SizesPort("starts", "In place of the argument.", true),
                  SizesPort("ends", "Likewise.", true)},
       .args = {{"starts", ArgType::kInts, "The first position on each axis."},
                {"ends", ArgType::kInts, "The position after the last."}},
       .check = CheckSliceArgs},
      PlanSlice));
  PF_RETURN_IF_ERROR(AddRemapping(
      registry,
      {.type = "StridedSlice",
       .doc = "Slices some axes as Python does, like ONNX's `Slice`.",
       .inputs =
           {SizesPort("starts", "The first position on each of those axes."),
            SizesPort("ends", "The position at which to stop."),
            SizesPort("axes", "If absent or empty, the first ones.", true),
            SizesPort("steps", "1 by default. They may be negative.", true)},
       .args = {StorageArgSpec()},
       .check = [](const Arguments& args) { return ParseOrder(args).status(); },
       .traits = Always(
           {.layout = LayoutRule::kOrderArgument, .sixteen_bits = true})},
      PlanStridedSlice));
  return AddRemapping(
      registry,
      {.type = "Gather",
       .doc = "Takes the listed positions of one axis. The axes of the indices "
              "take "
              "that one's place. They are checked on the host, so new ones "
              "have the "
              "net planned again.",
       .inputs = {SizesPort("indices", "Of any shape.")},
       .args = {{"axis", ArgType::kInt, "Negative counts from the end.", 0},
                {"wrap_indices", ArgType::kInt,
                 "1 lets negative indices count from the end.", 0}}},
      PlanGather);
}

}  // namespace portafilter
