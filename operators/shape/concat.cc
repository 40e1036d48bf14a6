#include "operators/shape/concat.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "core/gradient.h"
#include "operators/common/arrays.h"
#include "operators/common/definition.h"
#include "operators/common/window.h"

namespace portafilter {
namespace {

std::vector<ArgSpec> JoinArgSpecs() {
  return {
      {"axis", ArgType::kInt,
       "The axis of the whole along which the parts lie. Negative counts "
       "from the end."},
      {"order", ArgType::kString,
       "In place of `axis`: `NCHW` means axis 1, and `NHWC` axis 3.", "NCHW"},
      {"add_axis", ArgType::kInt,
       "With `axis`, 1 means that the parts lack that axis.", 0}};
}

Status CheckJoinArgs(const Arguments& args) {
  if (args.Has("axis") && args.Has("order")) {
    return InvalidArgument("give either 'axis' or 'order', not both");
  }
  return ParseOrder(args).status();
}

bool Stacks(const Arguments& args) {
  return args.Has("axis") && args.Bool("add_axis");
}

// `rank` is that of the whole.
StatusOr<int> ParseJoinAxis(const Arguments& args, size_t rank) {
  if (args.Has("axis")) return ParseAxis(args, "axis", rank);
  PF_ASSIGN_OR_RETURN(const Order order, ParseOrder(args));
  const int axis = order == Order::kNchw ? 1 : 3;
  if (axis < static_cast<int>(rank)) return axis;
  return InvalidArgument("'order' ", args.String("order"), " means axis ", axis,
                         ", but the rank is ", rank, "; give 'axis'");
}

StatusOr<TensorSpecs> InferConcat(const Arguments& args,
                                  const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneType(inputs));
  const bool stacks = Stacks(args);
  TensorSpec whole = inputs[0];
  PF_ASSIGN_OR_RETURN(
      const int axis,
      ParseJoinAxis(args, whole.shape.size() + (stacks ? 1 : 0)));
  TensorSpec widths = {DataType::kInt32, {std::ssize(inputs)}};
  int64_t total = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape expected = whole.shape;
    if (!stacks && inputs[i].shape.size() == expected.size()) {
      expected[axis] = inputs[i].shape[axis];
    }
    PF_RETURN_IF_ERROR(CheckShapeIs(StrCat("input ", i), inputs[i], expected));
    const int64_t width = stacks ? 1 : expected[axis];
    if (args.num_outputs() > 1 && width > std::numeric_limits<int32_t>::max()) {
      return InvalidArgument("input ", i, " is ", width,
                             " wide, which the int32 widths cannot hold");
    }
    widths.values.push_back(width);
    total = std::min(total + width, kMaxElements + 1);
  }
  if (stacks) whole.shape.insert(whole.shape.begin() + axis, 0);
  whole.shape[axis] = total;
  return TensorSpecs{whole, widths};
}

StatusOr<std::vector<int64_t>> SplitWidths(const Arguments& args,
                                           const TensorSpecs& inputs,
                                           int64_t total) {
  const int parts = args.num_outputs();
  const std::span<const int64_t> given =
      inputs.size() > 1 ? inputs[1].values : args.Ints("split");
  if (given.empty() && inputs.size() == 1) {
    if (total % parts == 0) return std::vector<int64_t>(parts, total / parts);
    const int64_t last = total - (total / parts + 1) * (parts - 1);
    if (args.Bool("uneven") && last >= 0) {
      std::vector<int64_t> widths(parts, total / parts + 1);
      widths.back() = last;
      return widths;
    }
    return InvalidArgument("an axis of size ", total, " has no ", parts,
                           " equal parts; give 'split'");
  }
  int64_t left = std::ssize(given) == parts ? total : -1;
  for (const int64_t width : given) {
    left = width < 0 || width > left ? -1 : left - width;
  }
  if (left == 0) return std::vector<int64_t>(given.begin(), given.end());
  return InvalidArgument("the split is ", ShapeToString(given), "; expected ",
                         parts, " widths that add up to ", total);
}

StatusOr<TensorSpecs> InferSplit(const Arguments& args,
                                 const TensorSpecs& inputs) {
  const TensorSpec& whole = inputs[0];
  PF_ASSIGN_OR_RETURN(const int axis, ParseJoinAxis(args, whole.shape.size()));
  PF_ASSIGN_OR_RETURN(const std::vector<int64_t> widths,
                      SplitWidths(args, inputs, whole.shape[axis]));
  TensorSpecs parts;
  for (const int64_t width : widths) {
    Shape& shape = parts.emplace_back(whole).shape;
    shape[axis] = width;
    if (!Stacks(args)) continue;
    if (width != 1) {
      return InvalidArgument(
          "with 'add_axis' each width must be 1, but one is ", width);
    }
    shape.erase(shape.begin() + axis);
  }
  return parts;
}

// A part's place in the whole, both viewed as rows of bytes.
struct Stripe {
  int64_t rows = 0;
  int64_t pitch = 0;  // Of the whole.
  int64_t offset = 0;
  int64_t width = 0;
};

// Calls copy(part, stripe) for each part.
template <typename Parts, typename Copy>
Status ForEachPart(const Arguments& args, const Tensor& whole, Parts parts,
                   const Copy& copy) {
  if (whole.size() == 0) return OkStatus();
  PF_ASSIGN_OR_RETURN(const int axis,
                      ParseJoinAxis(args, whole.shape().size()));
  Stripe stripe = {.rows = FlattenAt(whole.shape(), axis).rows};
  stripe.pitch = static_cast<int64_t>(whole.bytes()) / stripe.rows;
  for (auto* part : parts) {
    stripe.width = static_cast<int64_t>(part->bytes()) / stripe.rows;
    PF_RETURN_IF_ERROR(copy(*part, stripe));
    stripe.offset += stripe.width;
  }
  return OkStatus();
}

Status RunConcat(const Arguments& args, const Context& context, Inputs inputs,
                 Outputs outputs) {
  auto* whole = outputs[0]->mutable_data<std::byte>();
  return ForEachPart(
      args, *outputs[0], inputs, [&](const Tensor& part, const Stripe& at) {
        return CopyRows(context, whole + at.offset, at.pitch, part.data(),
                        at.width, at.rows, at.width);
      });
}

Status RunSplit(const Arguments& args, const Context& context, Inputs inputs,
                Outputs outputs) {
  const auto* whole = inputs[0]->data<std::byte>();
  return ForEachPart(
      args, *inputs[0], outputs, [&](Tensor& part, const Stripe& at) {
        return CopyRows(context, part.mutable_data(), at.width,
                        whole + at.offset, at.pitch, at.rows, at.width);
      });
}

Status MakeConcatGradient(GradientBuilder& builder) {
  if (builder.args().num_outputs() < 2) {
    return InvalidArgument("its gradient needs the second output, the widths");
  }
  std::vector<std::string> parts(builder.args().num_inputs());
  for (int i = 0; i < std::ssize(parts); ++i) {
    parts[i] = builder.InputGradient(i);
  }
  builder.Emit("Split", {builder.output_gradient(0), builder.output(1)}, parts)
      .Remove("split");
  return OkStatus();
}

Status MakeSplitGradient(GradientBuilder& builder) {
  std::vector<std::string> parts(builder.args().num_outputs());
  for (int i = 0; i < std::ssize(parts); ++i) {
    parts[i] = builder.output_gradient(i);
  }
  builder
      .Emit("Concat", parts,
            {builder.InputGradient(0), builder.Temporary("widths")})
      .Remove("split");
  return OkStatus();
}

Schema ConcatSchema() {
  return {.type = "Concat",
          .doc = "Joins tensors along one axis.",
          .inputs = {{.name = "parts",
                      .doc = "Of one type, and equal on the other axes.",
                      .repeated = true}},
          .outputs = {{"whole", "The joined tensor."},
                      {.name = "widths",
                       .doc = "Each part's size on the axis, as int32. The "
                              "gradient needs it.",
                       .optional = true,
                       .holds_sizes = true}},
          .args = JoinArgSpecs(),
          .check = CheckJoinArgs,
          .infer = InferConcat,
          .gradient = MakeConcatGradient,
          .traits = Always({.layout = LayoutRule::kAxisArgument,
                            .sixteen_bits = true,
                            .acts_as = ActsAs::kConcat})};
}

Schema SplitSchema() {
  Schema schema = {
      .type = "Split",
      .doc =
          "Cuts a tensor into parts along one axis. They are equal unless "
          "widths are given.",
      .inputs = {{"whole", "A tensor of any type."},
                 {.name = "widths",
                  .doc = "In place of `split`.",
                  .optional = true,
                  .holds_sizes = true}},
      .outputs = {{.name = "parts", .doc = "In order.", .repeated = true}},
      .args = JoinArgSpecs(),
      .check =
          [](const Arguments& args) {
            return args.num_inputs() > 1 && !args.Ints("split").empty()
                       ? InvalidArgument(
                             "give either 'split' or a second input, not both")
                       : CheckJoinArgs(args);
          },
      .infer = InferSplit,
      .gradient = MakeSplitGradient,
      .traits =
          Always({.layout = LayoutRule::kAxisArgument, .sixteen_bits = true})};
  schema.args.push_back(
      {"split", ArgType::kInts, "Each part's size on the axis."});
  schema.args.push_back({"uneven", ArgType::kInt,
                         "1 lets the last of the equal parts be smaller.", 0});
  return schema;
}

}  // namespace

Status RegisterConcatAndSplit(Registry& registry) {
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, ConcatSchema(), Stateless(RunConcat)));
  return AddOnBothDevices(registry, SplitSchema(), Stateless(RunSplit));
}

}  // namespace portafilter
