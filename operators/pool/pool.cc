#include "operators/pool/pool.h"

#include <numeric>
#include <utility>

#include "core/gradient.h"
#include "operators/common/definition.h"
#include "operators/common/window.h"
#include "operators/pool/jobs.h"
#include "operators/pool/layout.h"

namespace portafilter {
namespace {

// The forward operator, or with three inputs its gradient.
template <bool kTakesMax>
class PoolOperator final : public Operator {
 public:
  explicit PoolOperator(Arguments args) : args_(std::move(args)) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    PF_ASSIGN_OR_RETURN(const PoolLayout layout,
                        LayOutPool(args_, inputs[0].shape));
    const bool counts_pads = !kTakesMax && args_.Bool("count_include_pad");
    geometry_ = layout.geometry;
    rule_ = {kTakesMax, counts_pads ? layout.kernel_volume : 0};
    return OkStatus();
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    if (outputs[0]->size() == 0) return OkStatus();
    const bool backward = inputs.size() > 1;
    return RunJob(
        context, PoolJob{inputs[0]->type(), geometry_, rule_, inputs[0]->data(),
                         backward ? inputs[1]->data() : nullptr,
                         backward ? inputs[2]->data() : nullptr,
                         outputs[0]->mutable_data()});
  }

 private:
  Arguments args_;
  PoolGeometry geometry_;
  PoolRule rule_;
};

StatusOr<TensorSpecs> InferPool(const Arguments& args,
                                const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType(inputs));
  PF_ASSIGN_OR_RETURN(const PoolLayout layout,
                      LayOutPool(args, inputs[0].shape));
  return TensorSpecs{{inputs[0].type, layout.y_shape}};
}

StatusOr<TensorSpecs> InferPoolGradient(const Arguments& args,
                                        const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const TensorSpecs y, InferPool(args, inputs));
  PF_RETURN_IF_ERROR(CheckShapeIs("Y", inputs[1], y[0].shape));
  PF_RETURN_IF_ERROR(CheckShapeIs("dY", inputs[2], y[0].shape));
  return TensorSpecs{inputs[0]};
}

Status MakePoolGradient(GradientBuilder& builder) {
  builder.Emit(
      builder.args().type() + "Gradient",
      {builder.input(0), builder.output(0), builder.output_gradient(0)},
      {builder.InputGradient(0)});
  return OkStatus();
}

std::optional<std::vector<int64_t>> GloballyAveraged(
    const Arguments& args, const TensorSpecs& inputs) {
  if (!args.Bool("global_pooling")) return std::nullopt;
  std::vector<int64_t> axes(inputs[0].shape.size() - 2);
  std::iota(axes.begin(), axes.end(),
            *ParseOrder(args) == Order::kNchw ? 2 : 1);
  return axes;
}

Schema PoolSchema(const char* type, const char* doc) {
  return {.type = type,
          .doc = doc,
          .inputs = {{"X", "Float images with 1 to 3 spatial axes."}},
          .outputs = {{"Y", "One value for each window and channel."}},
          .args = PoolArgSpecs(),
          .check = CheckPoolArgs,
          .infer = InferPool,
          .gradient = MakePoolGradient,
          .traits = Always(
              {.layout = LayoutRule::kOrderArgument, .sixteen_bits = true})};
}

// Adds a pool and its gradient operator.
Status AddPool(Registry& registry, Schema schema, const char* gradient_doc,
               const OperatorFactory& factory) {
  Schema backward = {.type = schema.type + "Gradient",
                     .doc = gradient_doc,
                     .inputs = {{"X", "The forward input."},
                                {"Y", "The forward output."},
                                {"dY", "Its gradient."}},
                     .outputs = {{"dX", "The gradient of X."}},
                     .args = schema.args,
                     .check = CheckPoolArgs,
                     .infer = InferPoolGradient};
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, std::move(schema), factory));
  return AddOnBothDevices(registry, std::move(backward), factory);
}

}  // namespace

Status RegisterPools(Registry& registry) {
  PF_RETURN_IF_ERROR(AddPool(
      registry,
      PoolSchema("MaxPool",
                 "Takes the largest value in each window. Padding never wins, "
                 "and NaN always does. Pads must be below the kernel size."),
      "The gradient of `MaxPool`. Every tied maximum gets the whole of dY.",
      MakeOperator<PoolOperator<true>>));
  Schema average = PoolSchema(
      "AveragePool",
      "Takes the mean of each window. Pads must be below the kernel size.");
  average.args.push_back(
      {"count_include_pad", ArgType::kInt,
       "0: divide by the number of real elements in the window. 1: divide by "
       "the size of the whole kernel.",
       0});
  average.traits = Always({.layout = LayoutRule::kOrderArgument,
                           .sixteen_bits = true,
                           .averaged_axes = GloballyAveraged});
  return AddPool(registry, std::move(average), "The gradient of `AveragePool`.",
                 MakeOperator<PoolOperator<false>>);
}

}  // namespace portafilter
