#include "operators/reduction/reduction.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "operators/common/axes.h"
#include "operators/common/definition.h"
#include "operators/common/window.h"
#include "operators/reduction/jobs.h"

namespace portafilter {
namespace {

bool FindsPositions(const Arguments& args) {
  return args.type().starts_with("Arg");
}

// As they are stored, in order.
StatusOr<std::vector<int>> ReducedAxes(const Arguments& args,
                                       const TensorSpecs& inputs) {
  const size_t rank = inputs[0].shape.size();
  if (FindsPositions(args))
    return ParseStoredAxes(args, Shape{args.Int("axis")}, rank);
  const std::span<const int64_t> listed =
      inputs.size() > 1 ? inputs[1].values : args.Ints("axes");
  if (listed.empty() && args.Bool("noop_with_empty_axes"))
    return std::vector<int>();
  PF_ASSIGN_OR_RETURN(std::vector<int> axes,
                      ParseStoredAxes(args, listed, rank));
  std::ranges::sort(axes);
  return axes;
}

StatusOr<TensorSpecs> InferReduction(const Arguments& args,
                                     const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const std::vector<int> axes, ReducedAxes(args, inputs));
  TensorSpec y = {FindsPositions(args) ? DataType::kInt64 : inputs[0].type};
  for (int axis = 0; axis < std::ssize(inputs[0].shape); ++axis) {
    const int64_t size = inputs[0].shape[axis];
    if (!std::ranges::binary_search(axes, axis)) {
      y.shape.push_back(size);
      continue;
    }
    if (size == 0 && FindsPositions(args))
      return InvalidArgument("the axis is empty");
    if (args.Bool("keepdims")) y.shape.push_back(1);
  }
  return TensorSpecs{y};
}

Reduction ReductionOf(Reduction::Kind kind, DataType type) {
  if (type == DataType::kBool) return {kind, 0, 1};
  return DispatchType(type, [&]<typename T>(T) -> Reduction {
    using Limits =
        std::numeric_limits<std::conditional_t<std::is_integral_v<T>, T, int>>;
    return {kind, Limits::min(), Limits::max()};
  });
}

class ReduceOperator final : public Operator {
 public:
  ReduceOperator(Arguments args, Reduction::Kind kind)
      : args_(std::move(args)), kind_(kind) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    PF_ASSIGN_OR_RETURN(const std::vector<int> axes,
                        ReducedAxes(args_, inputs));
    const Shape& shape = inputs[0].shape;
    plan_ = {.reduction = ReductionOf(kind_, inputs[0].type), .parts = 1};
    int64_t stride = 1;
    for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
      (std::ranges::binary_search(axes, axis) ? plan_.reduced : plan_.kept)
          .AddOuterAxis(shape[axis], stride);
      stride *= shape[axis];
    }
    return OkStatus();
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    Tensor& y = *outputs[0];
    if (y.size() == 0) return OkStatus();
    plan_.input = {inputs[0]->type(), inputs[0]->data()};
    plan_.output = {y.type(), y.mutable_data()};
    if (FindsPositions(args_)) {
      return RunJob(context, ArgJob{plan_, args_.Bool("select_last_index")});
    }
    plan_.parts = CountParts(y.size(), plan_.reduced.count());
    if (plan_.parts > 1) {
      PF_RETURN_IF_ERROR(partial_.Resize(
          DataType::kFloat64, {plan_.parts, y.size()}, context.device));
      plan_.partial = partial_.mutable_data();
    }
    return RunJob(context, ReduceJob{plan_});
  }

 private:
  Arguments args_;
  Reduction::Kind kind_;
  ReducePlan plan_ = {};
  Tensor partial_;
};

std::optional<std::vector<int64_t>> AveragedAxes(const Arguments& args,
                                                 const TensorSpecs& inputs) {
  const StatusOr<std::vector<int>> axes = ReducedAxes(args, inputs);
  if (!axes.ok()) return std::nullopt;
  return std::vector<int64_t>(axes->begin(), axes->end());
}

Status CheckReduction(const Arguments& args) {
  if (args.num_inputs() > 1 && args.Has("axes")) {
    return InvalidArgument("give either 'axes' or a second input, not both");
  }
  PF_ASSIGN_OR_RETURN(const Order order, ParseOrder(args));
  if (order == Order::kNchw || args.Bool("keepdims")) return OkStatus();
  return InvalidArgument("'order' NHWC needs 'keepdims'");
}

// Completes the schema. X goes before its other inputs.
Status AddReduction(Registry& registry, Schema schema, Reduction::Kind kind) {
  schema.inputs.insert(schema.inputs.begin(), {"X", "A tensor of any type."});
  schema.args.push_back({"keepdims", ArgType::kInt,
                         "1 keeps each reduced axis, with size 1.", 1});
  schema.args.push_back(StorageArgSpec());
  schema.check = CheckReduction;
  schema.infer = InferReduction;
  schema.traits = [kind](const Arguments& args) {
    // A sum may leave the range of float16.
    Traits traits = {.sixteen_bits =
                         !FindsPositions(args) &&
                         (kind == Reduction::kMean || kind >= Reduction::kMax)};
    if (!args.Bool("keepdims")) return traits;
    traits.layout = LayoutRule::kOrderArgument;
    if (kind == Reduction::kMean) traits.averaged_axes = AveragedAxes;
    return traits;
  };
  return AddOnBothDevices(
      registry, std::move(schema),
      [kind](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
        return std::make_unique<ReduceOperator>(args, kind);
      });
}

struct Row {
  const char* type;
  const char* what;
  Reduction::Kind kind;
};

}  // namespace

Status RegisterReductions(Registry& registry) {
  using enum Reduction::Kind;
  for (const auto& [type, what, kind] :
       {Row{"ReduceSum", "the sum", kSum},
        {"ReduceMean", "the mean", kMean},
        {"ReduceL1", "the sum of the absolute values", kL1},
        {"ReduceL2", "the root of the sum of the squares", kL2},
        {"ReduceSumSquare", "the sum of the squares", kSumSquare},
        {"ReduceProd", "the product", kProduct},
        {"ReduceMax", "the largest value", kMax},
        {"ReduceMin", "the smallest value", kMin}}) {
    PF_RETURN_IF_ERROR(AddReduction(
        registry,
        {.type = type,
         .doc = StrCat("Takes ", what, " over some axes."),
         .inputs = {SizesPort("axes", "In place of the argument.", true)},
         .outputs = {{"Y", "Of X's type."}},
         .args = {{"axes", ArgType::kInts, "Negative ones count from the end."},
                  {"noop_with_empty_axes", ArgType::kInt,
                   "1 has no axes mean none. Otherwise that means all.", 0}}},
        kind));
  }
  for (const auto& [type, what, kind] :
       {Row{"ArgMax", "largest", kMax}, {"ArgMin", "smallest", kMin}}) {
    PF_RETURN_IF_ERROR(AddReduction(
        registry,
        {.type = type,
         .doc = StrCat("Finds the ", what, " value along one axis. NaN wins."),
         .outputs = {{"Y", "Its position, in int64."}},
         .args = {{"axis", ArgType::kInt, "Negative counts from the end.", -1},
                  {"select_last_index", ArgType::kInt,
                   "1 takes the last of equal values, not the first.", 0}}},
        kind));
  }
  return RegisterRunningSum(registry);
}

}  // namespace portafilter
