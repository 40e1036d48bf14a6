#include <algorithm>

#include "operators/common/axes.h"
#include "operators/indexing/indexing.h"
#include "operators/indexing/remap.h"

namespace portafilter {
namespace {

StatusOr<Remapping> PlanExpand(const Arguments& /*args*/,
                               const TensorSpecs& inputs) {
  Shape shape = inputs[0].shape;
  Shape asked = inputs[1].values;
  const size_t rank = std::max(shape.size(), asked.size());
  shape.insert(shape.begin(), rank - shape.size(), 1);
  asked.insert(asked.begin(), rank - asked.size(), 1);
  Remapping remapping(shape);
  for (size_t i = 0; i < rank; ++i) {
    if (asked[i] == 1 || asked[i] == -1 || asked[i] == shape[i]) continue;
    if (shape[i] != 1) {
      return InvalidArgument("cannot expand ", ShapeToString(inputs[0].shape),
                             " to ", ShapeToString(inputs[1].values));
    }
    remapping.axes[i].out = asked[i];
    remapping.axes[i].step = 0;
  }
  return remapping;
}

StatusOr<Remapping> PlanTile(const Arguments& /*args*/,
                             const TensorSpecs& inputs) {
  Remapping remapping(inputs[0].shape);
  PF_RETURN_IF_ERROR(CheckCount("repeats", inputs[1], remapping.axes.size()));
  for (size_t i = 0; i < remapping.axes.size(); ++i) {
    AxisMap& axis = remapping.axes[i];
    const int64_t repeats = inputs[1].values[i];
    PF_RETURN_IF_ERROR(
        CheckShape(Shape{axis.in, repeats}).WithContext("'repeats'"));
    axis.out *= repeats;
    if (repeats > 1) axis.border = Border::kWrap;
  }
  return remapping;
}

}  // namespace

Status RegisterRepeats(Registry& registry) {
  PF_RETURN_IF_ERROR(AddRemapping(
      registry,
      {.type = "Expand",
       .doc = "Broadcasts a tensor, as NumPy would with one of that shape.",
       .inputs = {SizesPort("shape", "Here -1 means the same as 1.")},
       .traits = Always({.sixteen_bits = true, .copies_if_alike = true})},
      PlanExpand));
  return AddRemapping(
      registry,
      {.type = "NumpyTile",
       .doc = "Repeats a whole tensor along each axis.",
       .inputs = {SizesPort("repeats", "One count for each axis.")}},
      PlanTile);
}

}  // namespace portafilter
