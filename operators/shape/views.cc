#include "operators/shape/views.h"

#include <functional>
#include <set>
#include <span>
#include <utility>

#include "core/gradient.h"
#include "operators/common/definition.h"

namespace portafilter {
namespace {

StatusOr<TensorSpecs> InferSame(const Arguments& /*args*/,
                                const TensorSpecs& inputs) {
  return inputs;
}

StatusOr<TensorSpecs> InferFlatten(const Arguments& args,
                                   const TensorSpecs& inputs) {
  const Shape& shape = inputs[0].shape;
  auto axis = static_cast<int>(shape.size());
  if (args.Int("axis") != axis) {
    PF_ASSIGN_OR_RETURN(axis, ParseAxis(args, "axis", shape.size()));
  }
  const Flattened matrix = FlattenAt(shape, axis);
  return TensorSpecs{{inputs[0].type, {matrix.rows, matrix.columns}}};
}

StatusOr<TensorSpecs> InferResizeLike(const Arguments& /*args*/,
                                      const TensorSpecs& inputs) {
  const Shape& shape = inputs[1].shape;
  if (NumElements(shape) != NumElements(inputs[0].shape)) {
    return InvalidArgument("cannot give ", ShapeToString(inputs[0].shape),
                           " the shape ", ShapeToString(shape),
                           ": the numbers of elements differ");
  }
  return TensorSpecs{{inputs[0].type, shape}};
}

// As in Caffe2, their order and repeats do not matter.
std::set<int64_t> DimsOf(const Arguments& args) {
  const std::span<const int64_t> dims = args.Ints("dims");
  return {dims.begin(), dims.end()};
}

// Those of the argument, or of the second input. `rank` has them all.
std::set<int64_t> DimsOf(const Arguments& args, const TensorSpecs& inputs,
                         size_t rank) {
  if (inputs.size() == 1) return DimsOf(args);
  std::set<int64_t> dims;
  for (const int64_t axis : inputs[1].values) {
    dims.insert(axis < 0 ? axis + static_cast<int64_t>(rank) : axis);
  }
  return dims;
}

Status CheckDims(const Arguments& args) {
  if (args.Has("dims") == (args.num_inputs() > 1)) {
    return InvalidArgument(
        "give the axes once: as the argument 'dims' or as a second input");
  }
  const std::set<int64_t> dims = DimsOf(args);
  if (!args.Has("dims") || (!dims.empty() && *dims.begin() >= 0)) {
    return OkStatus();
  }
  return InvalidArgument("argument 'dims' is ",
                         ShapeToString(args.Ints("dims")),
                         "; expected one or more axes, none negative");
}

StatusOr<TensorSpecs> InferSqueeze(const Arguments& args,
                                   const TensorSpecs& inputs) {
  TensorSpec y = inputs[0];
  const Shape& shape = inputs[0].shape;
  const std::set<int64_t> dims = DimsOf(args, inputs, shape.size());
  if (dims.empty()) std::erase(y.shape, 1);
  int removed = 0;
  for (const int64_t axis : dims) {
    if (axis < 0 || axis >= std::ssize(shape) || shape[axis] != 1) {
      return InvalidArgument("'dims' has ", axis,
                             ", which is not an axis of size 1 in ",
                             ShapeToString(shape));
    }
    y.shape.erase(y.shape.begin() + axis - removed++);
  }
  return TensorSpecs{y};
}

StatusOr<TensorSpecs> InferExpandDims(const Arguments& args,
                                      const TensorSpecs& inputs) {
  TensorSpec y = inputs[0];
  const size_t rank =
      y.shape.size() +
      (inputs.size() > 1 ? inputs[1].values.size() : DimsOf(args).size());
  const std::set<int64_t> dims = DimsOf(args, inputs, rank);
  if (y.shape.size() + dims.size() != rank) {
    return InvalidArgument("'dims' names an axis twice");
  }
  for (const int64_t axis : dims) {
    if (axis < 0 || axis > std::ssize(y.shape)) {
      return InvalidArgument("'dims' has ", axis, ", but the output has rank ",
                             rank);
    }
    y.shape.insert(y.shape.begin() + axis, 1);
  }
  return TensorSpecs{y};
}

Status MakeFlattenGradient(GradientBuilder& builder) {
  builder
      .Emit("ResizeLike", {builder.output_gradient(0), builder.input(0)},
            {builder.InputGradient(0)})
      .RemoveAll();
  return OkStatus();
}

// The gradient maker that applies `type` to dY.
std::function<Status(GradientBuilder&)> UndoneBy(const char* type) {
  return [type](GradientBuilder& builder) {
    if (builder.args().num_inputs() > 1) return MakeFlattenGradient(builder);
    builder.Emit(type, {builder.output_gradient(0)},
                 {builder.InputGradient(0)});
    return OkStatus();
  };
}

Port DimsPort(const char* doc) {
  return {.name = "dims", .doc = doc, .optional = true, .holds_sizes = true};
}

// X goes before the schema's other inputs.
Status AddView(Registry& registry, Schema schema) {
  schema.inputs.insert(schema.inputs.begin(), {"X", "A tensor of any type."});
  schema.outputs = {
      {"Y", StrCat("The same elements.", schema.in_place ? " May be X." : "")}};
  return AddOnBothDevices(registry, std::move(schema), Stateless(PassThrough));
}

}  // namespace

Status RegisterViews(Registry& registry) {
  const TraitsRule moves_axes = Always({.sixteen_bits = true});
  Schema schemas[] = {
      {.type = "Flatten",
       .doc = "Makes a matrix of a tensor.",
       .args = {{"axis", ArgType::kInt,
                 "The axes before it make the rows, and the rest the columns. "
                 "Negative counts from the end.",
                 1}},
       .infer = InferFlatten,
       .gradient = MakeFlattenGradient,
       .traits = moves_axes},
      {.type = "ResizeLike",
       .doc = "Gives a tensor the shape of another. It is the gradient of "
              "`Flatten`.",
       .inputs = {{"like", "Any tensor with as many elements."}},
       .infer = InferResizeLike,
       .in_place = OverFirstInput},
      {.type = "Squeeze",
       .doc = "Removes axes of size 1.",
       .inputs = {DimsPort("In place of the argument. Negative counts from the "
                           "end, and none means all of size 1.")},
       .args = {{"dims", ArgType::kInts, "The axes of X to remove."}},
       .check = CheckDims,
       .infer = InferSqueeze,
       .in_place = OverFirstInput,
       .gradient = UndoneBy("ExpandDims"),
       .traits = moves_axes},
      {.type = "ExpandDims",
       .doc = "Inserts axes of size 1.",
       .inputs = {DimsPort(
           "In place of the argument. Negative counts from the end.")},
       .args = {{"dims", ArgType::kInts, "The axes of Y that are new."}},
       .check = CheckDims,
       .infer = InferExpandDims,
       .in_place = OverFirstInput,
       .gradient = UndoneBy("Squeeze"),
       .traits = moves_axes},
      {.type = "Copy",
       .doc = "Copies a tensor on its device.",
       .infer = InferSame,
       .in_place = OverFirstInput,
       .gradient = UndoneBy("Copy"),
       .traits = Always(ElementwiseTraits())},
      {.type = "StopGradient",
       .doc = "Passes a tensor on, but lets no gradient flow back.",
       .infer = InferSame,
       .in_place = OverFirstInput,
       .gradient = [](GradientBuilder&) { return OkStatus(); },
       .traits = Always(ElementwiseTraits())}};
  for (Schema& schema : schemas) {
    PF_RETURN_IF_ERROR(AddView(registry, std::move(schema)));
  }
  return OkStatus();
}

}  // namespace portafilter
