#include "operators/shape/reshape.h"

#include <algorithm>
#include <span>

#include "core/gradient.h"
#include "operators/common/definition.h"

namespace portafilter {
namespace {

constexpr int64_t kCopied = 0;
constexpr int64_t kInferred = -1;

// Copied axes are left out of both sides, so that -1 can be inferred for an
// empty batch too.
StatusOr<Shape> ResolveShape(const Shape& old, std::span<const int64_t> asked) {
  if (std::count(asked.begin(), asked.end(), kInferred) > 1) {
    return InvalidArgument("only one size may be -1");
  }
  Shape shape(asked.begin(), asked.end());
  Shape stated(asked.size(), 1);
  Shape uncopied = old;
  for (size_t axis = 0; axis < asked.size(); ++axis) {
    if (asked[axis] == kCopied) {
      if (axis >= old.size()) {
        return InvalidArgument("there is no axis ", axis, " for 0 to copy");
      }
      shape[axis] = old[axis];
      uncopied[axis] = 1;
    } else if (asked[axis] != kInferred) {
      stated[axis] = asked[axis];
    }
  }
  PF_RETURN_IF_ERROR(CheckShape(stated));
  std::replace(shape.begin(), shape.end(), kInferred,
               NumElements(uncopied) / NumElements(stated));
  PF_RETURN_IF_ERROR(CheckShape(shape));
  if (NumElements(shape) == NumElements(old)) return shape;
  return InvalidArgument("it cannot hold exactly ", NumElements(old),
                         " elements");
}

StatusOr<TensorSpecs> InferReshape(const Arguments& args,
                                   const TensorSpecs& inputs) {
  const Shape& old = inputs[0].shape;
  if (inputs.size() > 1 && inputs[1].shape.size() != 1) {
    return InvalidArgument("the shape input must have rank 1");
  }
  const std::span<const int64_t> asked =
      inputs.size() > 1 ? inputs[1].values : args.Ints("shape");
  StatusOr<Shape> shape = ResolveShape(old, asked);
  if (args.Bool("allow_zero") && std::ranges::count(asked, 0) > 0) {
    shape = InvalidArgument("with 'allow_zero', that has no elements");
  }
  // An empty tensor may mean a size of zero; its gradient does.
  if (!shape.ok() && NumElements(old) == 0 && CheckShape(asked).ok() &&
      NumElements(asked) == 0) {
    shape = Shape(asked.begin(), asked.end());
  }
  PF_RETURN_IF_ERROR(shape.status().WithContext(
      "cannot give ", ShapeToString(old), " the shape ", ShapeToString(asked)));
  return TensorSpecs{{inputs[0].type, *shape},
                     {DataType::kInt64, {std::ssize(old)}, old}};
}

Status CheckReshapeArgs(const Arguments& args) {
  if (args.Has("shape") != (args.num_inputs() > 1)) return OkStatus();
  return InvalidArgument(
      "give the new shape once: as the argument 'shape' or as a second input");
}

Status MakeReshapeGradient(GradientBuilder& builder) {
  if (builder.args().num_outputs() < 2) {
    return InvalidArgument(
        "its gradient needs the second output, the old shape");
  }
  builder
      .Emit("Reshape", {builder.output_gradient(0), builder.output(1)},
            {builder.InputGradient(0), builder.Temporary("shape")})
      .RemoveAll();
  return OkStatus();
}

Schema ReshapeSchema() {
  return {
      .type = "Reshape",
      .doc = "Gives a tensor's elements a new shape.",
      .inputs = {{"X", "A tensor of any type."},
                 {.name = "shape",
                  .doc = "In place of the argument: int32 or int64.",
                  .optional = true,
                  .holds_sizes = true}},
      .outputs = {{"Y", "The same elements. May be X."},
                  {.name = "old_shape",
                   .doc = "X's shape, as int64. The gradient needs it.",
                   .optional = true,
                   .holds_sizes = true}},
      .args = {{"shape", ArgType::kInts,
                "The new sizes. 0 copies X's size on that axis, and one "
                "-1 stands for what is left."},
               {"allow_zero", ArgType::kInt, "1 has 0 mean a size of 0.", 0}},
      .check = CheckReshapeArgs,
      .infer = InferReshape,
      .in_place = OverFirstInput,
      .gradient = MakeReshapeGradient,
      .traits = Always(
          {.sixteen_bits = true, .reshapes = true, .copies_if_alike = true})};
}

}  // namespace

Status RegisterReshapes(Registry& registry) {
  return AddOnBothDevices(registry, ReshapeSchema(), Stateless(PassThrough));
}

}  // namespace portafilter
