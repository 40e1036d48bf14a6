#include "operators/layout/transpose.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/gradient.h"
#include "operators/common/axes.h"
#include "operators/common/definition.h"
#include "operators/common/window.h"
#include "operators/layout/jobs.h"
#include "operators/layout/swap_job.h"

namespace portafilter {
namespace {

using Axes = std::vector<int64_t>;

// The input is viewed in `view`, whose axis axes[i] becomes axis i.
struct Permutation {
  Shape view;
  Axes axes;
  Shape result;
};

using Planner = StatusOr<Permutation> (*)(const Arguments&, const Shape&);

Axes InOrder(size_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Permutation Permute(const Shape& shape, const Axes& axes) {
  Permutation permutation = {shape, axes};
  for (const int64_t axis : axes) permutation.result.push_back(shape[axis]);
  return permutation;
}

// A permutation that rotates the last axes is a transposition of matrices.
std::optional<SwapJob> AsSwap(const Permutation& permutation,
                              const Tensor& from, Tensor& to) {
  const auto& [view, axes, result] = permutation;
  Axes rotated = InOrder(axes.size());
  const auto first =
      std::mismatch(rotated.begin(), rotated.end(), axes.begin()).first;
  if (first == rotated.end()) return std::nullopt;
  const auto outer = static_cast<int>(first - rotated.begin());
  const auto split = static_cast<int>(axes[outer]);
  std::rotate(first, rotated.begin() + split, rotated.end());
  const int64_t matrices = FlattenAt(view, outer).rows;
  const auto [rows, columns] = FlattenAt(view, split);
  const SwapJob job = {static_cast<int64_t>(SizeOf(from.type())),
                       matrices,
                       rows / matrices,
                       columns,
                       from.data(),
                       to.mutable_data()};
  if (rotated == axes && job.Applies()) return job;
  return std::nullopt;
}

class PermuteOperator final : public Operator {
 public:
  PermuteOperator(Arguments args, Planner plan)
      : args_(std::move(args)), plan_(plan) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    PF_ASSIGN_OR_RETURN(permutation_, plan_(args_, inputs[0].shape));
    return OkStatus();
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    if (inputs[0]->size() == 0) return OkStatus();
    if (const auto swap = AsSwap(permutation_, *inputs[0], *outputs[0])) {
      return RunJob(context, *swap);
    }
    const Shape& view = permutation_.view;
    const Axes& axes = permutation_.axes;
    GatherJob job = {.from = inputs[0]->data(),
                     .to = outputs[0]->mutable_data()};
    // The last axes that stay put form runs, which move in wide units.
    auto moved = static_cast<int>(axes.size());
    while (moved > 0 && axes[moved - 1] == moved - 1) --moved;
    const auto element = static_cast<int64_t>(SizeOf(inputs[0]->type()));
    const int64_t run = FlattenAt(view, moved).columns * element;
    const uintptr_t addresses = reinterpret_cast<uintptr_t>(job.from) |
                                reinterpret_cast<uintptr_t>(job.to);
    job.unit =
        std::gcd(std::gcd(run, GatherJob::kWidestUnit),
                 static_cast<int64_t>(addresses % GatherJob::kWidestUnit));
    job.index.AddOuterAxis(run / job.unit, 1);
    while (moved-- > 0) {
      const auto axis = static_cast<int>(axes[moved]);
      job.index.AddOuterAxis(
          view[axis], FlattenAt(view, axis + 1).columns * element / job.unit);
    }
    return RunJob(context, job);
  }

 private:
  Arguments args_;
  Planner plan_;
  Permutation permutation_;
};

// Completes and adds the schema. Unless it has a gradient maker, its gradient
// is the operator `inverse` with the same arguments.
Status AddPermutation(Registry& registry, Schema schema, Planner plan,
                      const char* inverse) {
  schema.inputs = {{"X", "A tensor of any type."}};
  schema.outputs = {{"Y", "The same elements, rearranged."}};
  schema.infer = [plan](const Arguments& args,
                        const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
    PF_ASSIGN_OR_RETURN(const Permutation moved, plan(args, inputs[0].shape));
    return TensorSpecs{{inputs[0].type, moved.result}};
  };
  if (!schema.gradient) {
    schema.gradient = [inverse](GradientBuilder& builder) {
      builder.Emit(inverse, {builder.output_gradient(0)},
                   {builder.InputGradient(0)});
      return OkStatus();
    };
  }
  return AddOnBothDevices(
      registry, std::move(schema),
      [plan](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
        return std::make_unique<PermuteOperator>(args, plan);
      });
}

Status CheckTransposeArgs(const Arguments& args) {
  const std::span<const int64_t> axes = args.Ints("axes");
  Axes sorted(axes.begin(), axes.end());
  std::sort(sorted.begin(), sorted.end());
  if (sorted == InOrder(axes.size())) return OkStatus();
  return InvalidArgument("argument 'axes' is ", ShapeToString(axes),
                         "; expected each of 0 to ", axes.size() - 1, " once");
}

StatusOr<Permutation> PlanTranspose(const Arguments& args, const Shape& shape) {
  const std::span<const int64_t> axes = args.Ints("axes");
  if (axes.empty()) {
    const Axes all = InOrder(shape.size());
    return Permute(shape, Axes(all.rbegin(), all.rend()));
  }
  if (axes.size() != shape.size()) {
    return InvalidArgument("argument 'axes' has ", axes.size(),
                           " axes, but X has ", shape.size());
  }
  return Permute(shape, Axes(axes.begin(), axes.end()));
}

Status MakeTransposeGradient(GradientBuilder& builder) {
  const std::span<const int64_t> axes = builder.args().Ints("axes");
  Axes inverse(axes.size());
  for (int i = 0; i < std::ssize(axes); ++i) inverse[axes[i]] = i;
  ArgumentEditor editor = builder.Emit(
      "Transpose", {builder.output_gradient(0)}, {builder.InputGradient(0)});
  if (!inverse.empty()) editor.SetInts("axes", inverse);
  return OkStatus();
}

Status CheckLeastRank(const Shape& shape, size_t least) {
  if (shape.size() >= least) return OkStatus();
  return InvalidArgument("X has rank ", shape.size(), "; expected ", least,
                         " or more");
}

template <Order kTarget>
StatusOr<Permutation> PlanReorder(const Arguments& /*args*/,
                                  const Shape& shape) {
  PF_RETURN_IF_ERROR(CheckLeastRank(shape, 3));
  Axes axes = InOrder(shape.size());
  std::rotate(axes.begin() + 1,
              kTarget == Order::kNhwc ? axes.begin() + 2 : axes.end() - 1,
              axes.end());
  return Permute(shape, axes);
}

template <bool kUndo>
StatusOr<Permutation> PlanShuffle(const Arguments& args, const Shape& shape) {
  PF_RETURN_IF_ERROR(CheckLeastRank(shape, 2));
  PF_ASSIGN_OR_RETURN(const Order order, ParseOrder(args));
  const int axis =
      order == Order::kNchw ? 1 : static_cast<int>(shape.size()) - 1;
  const int64_t groups = args.Int("group");
  if (shape[axis] % groups != 0) {
    return InvalidArgument("argument 'group' is ", groups,
                           ", which does not divide the ", shape[axis],
                           " channels");
  }
  Shape view = {FlattenAt(shape, axis).rows, groups, shape[axis] / groups,
                FlattenAt(shape, axis + 1).columns};
  if (kUndo) std::swap(view[1], view[2]);
  return Permutation{view, {0, 2, 1, 3}, shape};
}

// Depth to space, or with `kToDepth` the reverse.
template <bool kToDepth>
StatusOr<Permutation> PlanBlocks(const Arguments& args, const Shape& shape) {
  if (shape.size() != 4) {
    return InvalidArgument("X has rank ", shape.size(), "; expected 4");
  }
  PF_ASSIGN_OR_RETURN(const Order order, ParseOrder(args));
  const auto stored = [&](int axis) { return StoredAxis(order, axis, 4); };
  const int64_t block = args.Int("block_size");
  Shape result = shape;
  for (int axis = 1; axis < 4; ++axis) {
    int64_t& size = result[stored(axis)];
    const int64_t factor = axis == 1 ? block * block : block;
    const bool grows = (axis == 1) == kToDepth;
    if (grows ? size > kMaxElements / factor : size % factor != 0) {
      return InvalidArgument("a 'block_size' of ", block, " does not suit ",
                             ShapeToString(shape));
    }
    size = grows ? size * factor : size / factor;
  }
  // Each tensor is spelt in the same six axes: i and j lie within a block.
  const std::string depth =
      ToLower(args.String("mode")) == "crd" ? "cij" : "ijc";
  const bool is_first = order == Order::kNchw;
  std::string from = is_first ? "n" + depth + "hw" : "nhw" + depth;
  std::string to = is_first ? "nchiwj" : "nhiwjc";
  if (kToDepth) std::swap(from, to);
  const Shape& deep = kToDepth ? result : shape;
  const int64_t sizes[] = {deep[0],         deep[stored(1)] / (block * block),
                           deep[stored(2)], deep[stored(3)],
                           block,           block};
  Permutation permutation = {.result = result};
  for (size_t axis = 0; axis < from.size(); ++axis) {
    permutation.view.push_back(
        sizes[std::string_view("nchwij").find(from[axis])]);
    permutation.axes.push_back(static_cast<int64_t>(from.find(to[axis])));
  }
  return permutation;
}

Schema BlocksSchema(const char* type, const char* doc) {
  return {.type = type,
          .doc = doc,
          .args = {{.name = "block_size",
                    .doc = "The side of a block of pixels.",
                    .required = true},
                   {"mode", ArgType::kString,
                    "`DCR` if a block's pixels are outermost in the channels, "
                    "or `CRD` if they are innermost, as in PyTorch.",
                    "DCR"},
                   OrderArgSpec()},
          .check =
              [](const Arguments& args) {
                constexpr int64_t kLargestBlock = 1 << 16;
                if (args.Int("block_size") < 1 ||
                    args.Int("block_size") > kLargestBlock) {
                  return InvalidArgument("argument 'block_size' is ",
                                         args.Int("block_size"),
                                         "; expected 1 to ", kLargestBlock);
                }
                PF_RETURN_IF_ERROR(
                    ParseChoice(args, "mode", {"DCR", "CRD"}).status());
                return ParseOrder(args).status();
              },
          .traits = Always(
              {.layout = LayoutRule::kOrderArgument, .sixteen_bits = true})};
}

template <Planner kPlan>
std::optional<Axes> AxesOf(const Arguments& args, const TensorSpecs& inputs) {
  const StatusOr<Permutation> moved = kPlan(args, inputs[0].shape);
  return moved.ok() ? std::optional(moved->axes) : std::nullopt;
}

template <Planner kPlan>
TraitsRule Permutes() {
  return Always({.sixteen_bits = true, .permutation = AxesOf<kPlan>});
}

Schema ShuffleSchema(const char* type, const char* doc) {
  return {.type = type,
          .doc = doc,
          .args = {{"group", ArgType::kInt, "The number of groups.", 1},
                   OrderArgSpec()},
          .check =
              [](const Arguments& args) {
                return args.Int("group") > 0
                           ? ParseOrder(args).status()
                           : InvalidArgument("argument 'group' is ",
                                             args.Int("group"),
                                             "; expected 1 or more");
              },
          .traits = Always(
              {.layout = LayoutRule::kOrderArgument, .sixteen_bits = true})};
}

}  // namespace

Status CopyStrided(const Context& context, const Tensor& from,
                   const StridedIndex& index, Tensor& to) {
  return RunJob(context, GatherJob{static_cast<int64_t>(SizeOf(from.type())),
                                   index, from.data(), to.mutable_data()});
}

Status RegisterTransposes(Registry& registry) {
  PF_RETURN_IF_ERROR(AddPermutation(
      registry,
      BlocksSchema("DepthToSpace",
                   "Spreads each pixel's channels over a block of pixels."),
      PlanBlocks<false>, "SpaceToDepth"));
  PF_RETURN_IF_ERROR(AddPermutation(
      registry, BlocksSchema("SpaceToDepth", "The inverse of `DepthToSpace`."),
      PlanBlocks<true>, "DepthToSpace"));
  PF_RETURN_IF_ERROR(
      AddPermutation(registry,
                     {.type = "Transpose",
                      .doc = "Reorders a tensor's axes.",
                      .args = {{"axes", ArgType::kInts,
                                "For each axis of Y, the axis of X. By default "
                                "they are reversed."}},
                      .check = CheckTransposeArgs,
                      .gradient = MakeTransposeGradient,
                      .traits = Permutes<PlanTranspose>()},
                     PlanTranspose, "Transpose"));
  PF_RETURN_IF_ERROR(
      AddPermutation(registry,
                     {.type = "NCHW2NHWC",
                      .doc = "Moves axis 1 to the end, at rank 3 or more.",
                      .traits = Permutes<PlanReorder<Order::kNhwc>>()},
                     PlanReorder<Order::kNhwc>, "NHWC2NCHW"));
  PF_RETURN_IF_ERROR(
      AddPermutation(registry,
                     {.type = "NHWC2NCHW",
                      .doc = "Makes the last axis axis 1, at rank 3 or more.",
                      .traits = Permutes<PlanReorder<Order::kNchw>>()},
                     PlanReorder<Order::kNchw>, "NCHW2NHWC"));
  PF_RETURN_IF_ERROR(AddPermutation(
      registry,
      ShuffleSchema("ChannelShuffle",
                    "Interleaves the channels of `group` equal groups."),
      PlanShuffle<false>, "ChannelShuffleGradient"));
  return AddPermutation(
      registry,
      ShuffleSchema(
          "ChannelShuffleGradient",
          "The gradient of `ChannelShuffle`, which is also its inverse."),
      PlanShuffle<true>, "ChannelShuffle");
}

}  // namespace portafilter
