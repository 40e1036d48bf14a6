#include "operators/fc/fc.h"

#include <utility>
#include <vector>

#include "core/gradient.h"
#include "operators/common/arrays.h"
#include "operators/common/definition.h"
#include "operators/fc/product.h"

namespace portafilter {
namespace {

// X is samples x features, W is units x features, and Y is samples x units.
struct FcSizes {
  int64_t samples = 0;
  int64_t features = 0;
  int64_t units = 0;
  Shape y_shape;
};

// The first two inputs are X and W.
StatusOr<FcSizes> MeasureFc(const Arguments& args, const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType(inputs));
  const Shape& x_shape = inputs[0].shape;
  const Shape& w_shape = inputs[1].shape;
  PF_ASSIGN_OR_RETURN(const int axis, ParseAxis(args, "axis", x_shape.size()));
  PF_ASSIGN_OR_RETURN(const int axis_w,
                      ParseAxis(args, "axis_w", w_shape.size()));
  const Flattened x = FlattenAt(x_shape, axis);
  const Flattened w = FlattenAt(w_shape, axis_w);
  if (x.columns != w.columns) {
    return InvalidArgument("X has ", x.columns, " features from 'axis' ", axis,
                           " on, but W has ", w.columns, " from 'axis_w' ",
                           axis_w, " on");
  }
  Shape y_shape(x_shape.begin(), x_shape.begin() + axis);
  y_shape.push_back(w.rows);
  return FcSizes{x.rows, x.columns, w.rows, y_shape};
}

class FcOperator final : public Operator {
 public:
  explicit FcOperator(Arguments args) : args_(std::move(args)) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    PF_ASSIGN_OR_RETURN(const FcSizes sizes, MeasureFc(args_, inputs));
    product_ = DenseProduct({.type = inputs[0].type,
                             .m = sizes.samples,
                             .n = sizes.units,
                             .k = sizes.features,
                             .b = {.transposed = true},
                             .has_bias = true},
                            args_.Bool("enable_tensor_core"));
    return OkStatus();
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    return product_.Run(context, *inputs[0], *inputs[1], inputs[2],
                        *outputs[0]);
  }

 private:
  Arguments args_;
  DenseProduct product_;
};

class FcGradientOperator final : public Operator {
 public:
  explicit FcGradientOperator(Arguments args) : args_(std::move(args)) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    PF_ASSIGN_OR_RETURN(sizes_, MeasureFc(args_, inputs));
    const bool allow_tf32 = args_.Bool("enable_tensor_core");
    to_weights_ = DenseProduct({.type = inputs[0].type,
                                .m = sizes_.units,
                                .n = sizes_.features,
                                .k = sizes_.samples,
                                .a = {.transposed = true}},
                               allow_tf32);
    to_input_ = DenseProduct({.type = inputs[0].type,
                              .m = sizes_.samples,
                              .n = sizes_.features,
                              .k = sizes_.units},
                             allow_tf32);
    return OkStatus();
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Tensor& dy = *inputs[2];
    PF_RETURN_IF_ERROR(
        to_weights_.Run(context, dy, *inputs[0], nullptr, *outputs[0]));
    PF_RETURN_IF_ERROR(SumAxes(context, dy, {sizes_.samples, sizes_.units},
                               {1, sizes_.units}, scratch_, *outputs[1]));
    if (outputs.size() < 3) return OkStatus();
    return to_input_.Run(context, dy, *inputs[1], nullptr, *outputs[2]);
  }

 private:
  Arguments args_;
  FcSizes sizes_;
  DenseProduct to_weights_;
  DenseProduct to_input_;
  Tensor scratch_;
};

StatusOr<TensorSpecs> InferFc(const Arguments& args,
                              const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const FcSizes sizes, MeasureFc(args, inputs));
  PF_RETURN_IF_ERROR(CheckShapeIs("the bias", inputs[2], {sizes.units}));
  return TensorSpecs{{inputs[0].type, sizes.y_shape}};
}

StatusOr<TensorSpecs> InferFcGradient(const Arguments& args,
                                      const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const FcSizes sizes, MeasureFc(args, inputs));
  PF_RETURN_IF_ERROR(CheckShapeIs("dY", inputs[2], sizes.y_shape));
  return TensorSpecs{inputs[1], {inputs[0].type, {sizes.units}}, inputs[0]};
}

std::vector<ArgSpec> FcArgSpecs() {
  return {{"axis", ArgType::kInt,
           "X's axes from this one on are its features. Negative counts from "
           "the end.",
           1},
          {"axis_w", ArgType::kInt, "The same for W.", 1},
          {"enable_tensor_core", ArgType::kInt,
           "On a GPU, 1 lets float32 be multiplied as TF32; 0 means true "
           "float32.",
           1}};
}

Status MakeFcGradient(GradientBuilder& builder) {
  builder.Emit("FCGradient",
               {builder.input(0), builder.input(1), builder.output_gradient(0)},
               {builder.InputGradient(1), builder.InputGradient(2),
                builder.InputGradient(0)});
  return OkStatus();
}

Schema FcSchema() {
  return {.type = "FC",
          .doc = "A fully connected layer: X times the transpose of W, plus b.",
          .inputs = {{"X", "A float tensor, viewed as samples by features."},
                     {"W", "The weights, viewed as units by features."},
                     {"b", "The bias: one value for each unit."}},
          .outputs = {{"Y", "X's axes before `axis`, then the units."}},
          .args = FcArgSpecs(),
          .infer = InferFc,
          .gradient = MakeFcGradient,
          .traits = Always(
              {.sixteen_bits = true, .layer = LayerKind::kFullyConnected})};
}

Schema FcGradientSchema() {
  return {.type = "FCGradient",
          .doc = "The gradient of `FC`.",
          .inputs = {{"X", "The forward input."},
                     {"W", "The weights."},
                     {"dY", "The gradient of the forward output."}},
          .outputs = {{"dW", "The gradient of W."},
                      {"db", "The gradient of b."},
                      {.name = "dX",
                       .doc = "The gradient of X.",
                       .optional = true}},
          .args = FcArgSpecs(),
          .infer = InferFcGradient};
}

}  // namespace

Status RegisterFc(Registry& registry) {
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, FcSchema(), MakeOperator<FcOperator>));
  return AddOnBothDevices(registry, FcGradientSchema(),
                          MakeOperator<FcGradientOperator>);
}

}  // namespace portafilter
