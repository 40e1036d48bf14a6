#include <algorithm>
#include <bit>
#include <cmath>

#include "operators/common/axes.h"
#include "operators/common/definition.h"
#include "operators/indexing/indexing.h"
#include "operators/indexing/jobs.h"

namespace portafilter {
namespace {

StatusOr<Shape> SelectSizes(const Arguments& args, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  const auto position = [&](int64_t given) {
    return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  const int64_t start = position(args.Int("start"));
  const int64_t end = args.Has("end") ? position(args.Int("end")) : rank;
  if (!args.Has("axes")) {
    return Shape(shape.begin() + start, shape.begin() + std::max(start, end));
  }
  Shape sizes;
  for (const int64_t axis : args.Ints("axes")) {
    if (axis < 0 || axis >= rank || sizes.size() == kMaxRank) {
      return InvalidArgument("argument 'axes' is ",
                             ShapeToString(args.Ints("axes")),
                             ", but X has rank ", rank);
    }
    sizes.push_back(shape[axis]);
  }
  return sizes;
}

StatusOr<TensorSpecs> InferShape(const Arguments& args,
                                 const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const Shape sizes, SelectSizes(args, inputs[0].shape));
  return TensorSpecs{{DataType::kInt64, {std::ssize(sizes)}}};
}

Status RunShape(const Arguments& args, const Context& context, Inputs inputs,
                Outputs outputs) {
  PF_ASSIGN_OR_RETURN(const Shape sizes, SelectSizes(args, inputs[0]->shape()));
  ShapeJob job = {std::ssize(sizes), {}, outputs[0]->mutable_data<int64_t>()};
  std::ranges::copy(sizes, job.sizes);
  return RunJob(context, job);
}

// The start, the end and the step.
TensorSpec RangeOf(const TensorSpecs& inputs) {
  const bool is_float = IsFloat(inputs[0].type);
  TensorSpec range = {
      inputs[0].type, {3}, {0, 0, is_float ? std::bit_cast<int64_t>(1.0) : 1}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    range.values[inputs.size() == 1 ? 1 : i] = inputs[i].values[0];
  }
  return range;
}

StatusOr<TensorSpecs> InferRange(const Arguments& /*args*/,
                                 const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneType(inputs));
  for (const TensorSpec& input : inputs) {
    PF_RETURN_IF_ERROR(CheckCount("each input", input, 1));
  }
  const TensorSpec range = RangeOf(inputs);
  // It holds any int64 exactly, as double does not.
  using Wide = long double;  // NOLINT(google-runtime-float)
  const auto number = [&](int i) {
    return IsFloat(range.type) ? static_cast<Wide>(range.NumberAt(i))
                               : static_cast<Wide>(range.values[i]);
  };
  Wide count = (number(1) - number(0)) / number(2);
  // With a step of 0.1 in float32, there are ten from 0 to 1.
  if (range.type == DataType::kFloat32) count = static_cast<float>(count);
  if (range.type == DataType::kFloat64) count = static_cast<double>(count);
  if (number(2) == 0 || !(count <= kMaxElements)) {
    return InvalidArgument("there is no range from ", number(0), " to ",
                           number(1), " in steps of ", number(2));
  }
  return TensorSpecs{
      {range.type,
       {static_cast<int64_t>(std::ceil(std::max(count, Wide{0})))}}};
}

class RangeOperator final : public Operator {
 public:
  explicit RangeOperator(const Arguments& /*args*/) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    range_ = RangeOf(inputs);
    return OkStatus();
  }

  Status Run(const Context& context, Inputs /*inputs*/,
             Outputs outputs) override {
    Tensor& y = *outputs[0];
    const NumberWriter writer = {y.type(), y.mutable_data()};
    return IsFloat(y.type())
               ? RunJob(context, RangeJob<double>{y.size(), range_.NumberAt(0),
                                                  range_.NumberAt(2), writer})
               : RunJob(context, RangeJob<int64_t>{y.size(), range_.values[0],
                                                   range_.values[2], writer});
  }

 private:
  TensorSpec range_;
};

}  // namespace

Status RegisterSizes(Registry& registry) {
  PF_RETURN_IF_ERROR(AddOnBothDevices(
      registry,
      {.type = "Shape",
       .doc = "Gives a tensor's sizes.",
       .inputs = {{"X", "A tensor of any type."}},
       .outputs = {{"sizes", "A list, in int64."}},
       .args =
           {{"axes", ArgType::kInts, "The axes whose sizes are wanted."},
            {"start", ArgType::kInt,
             "Without `axes`: the first axis. Negative counts from the end.",
             0},
            {"end", ArgType::kInt, "Likewise, the axis after the last."}},
       .infer = InferShape,
       .gradient = [](GradientBuilder&) { return OkStatus(); },
       .traits = Always({.outline_inputs = {0}})},
      Stateless(RunShape)));
  return AddOnBothDevices(
      registry,
      {.type = "Range",
       .doc = "Counts from a start to just before an end, as NumPy's `arange` "
              "does.",
       .inputs = {NumbersPort("start",
                              "One number. If it is the only input, the end."),
                  NumbersPort("end", "Of the same type.", true),
                  NumbersPort("step", "Likewise; 1 by default.", true)},
       .outputs = {{"Y", "A list, of that type."}},
       .infer = InferRange},
      MakeOperator<RangeOperator>);
}

}  // namespace portafilter
