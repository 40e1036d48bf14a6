#include "operators/arithmetic/prelu.h"

#include <utility>

#include "core/gradient.h"
#include "operators/arithmetic/term_sum.h"
#include "operators/common/definition.h"
#include "operators/common/window.h"

namespace portafilter {
namespace {

// X is `a`, and the slopes are `b`.
StatusOr<Broadcast> AlignSlopes(const Arguments& args, const Shape& x,
                                const Shape& slopes) {
  Broadcast shapes = {x, Shape(x.size(), 1), x};
  const int64_t count = NumElements(slopes);
  if (count == 1) return shapes;
  PF_ASSIGN_OR_RETURN(const Order order, ParseOrder(args));
  const size_t axis = order == Order::kNchw ? 1 : x.size() - 1;
  if (x.size() < 2 || x[axis] != count) {
    return InvalidArgument(
        "there are ", count,
        " slopes; expected one, or one for each channel of X ",
        ShapeToString(x));
  }
  shapes.b[axis] = count;
  return shapes;
}

// The last two inputs of both operators are X and the slopes.
StatusOr<TensorSpecs> InferPRelu(const Arguments& args,
                                 const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType(inputs));
  const TensorSpec& x = inputs[inputs.size() - 2];
  PF_RETURN_IF_ERROR(AlignSlopes(args, x.shape, inputs.back().shape).status());
  return TensorSpecs{x};
}

StatusOr<TensorSpecs> InferPReluGradient(const Arguments& args,
                                         const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(InferPRelu(args, inputs).status());
  PF_RETURN_IF_ERROR(CheckShapeIs("dY", inputs[1], inputs[2].shape));
  return TensorSpecs{inputs[2], inputs[3]};
}

// With two outputs, it is the gradient.
class PReluOperator final : public Operator {
 public:
  explicit PReluOperator(Arguments args) : args_(std::move(args)) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    PF_ASSIGN_OR_RETURN(shapes_, AlignSlopes(args_, inputs.end()[-2].shape,
                                             inputs.back().shape));
    return OkStatus();
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Tensor& x = *inputs[inputs.size() - 2];
    const Tensor& slopes = *inputs.back();
    if (outputs.size() == 1) {
      return RunJob(context,
                    MakeBinaryJob<Rectify>(shapes_, x, slopes, *outputs[0]));
    }
    const Tensor& dy = *inputs[1];
    PF_RETURN_IF_ERROR(sum_.Run(context, {x.shape(), x.shape(), x.shape()}, dy,
                                x, shapes_.b, *outputs[1]));
    return RunJob(context,
                  RectifyGradientJob{x.type(), shapes_.IndexOf(shapes_.b),
                                     dy.data(), x.data(), slopes.data(),
                                     outputs[0]->mutable_data()});
  }

 private:
  Arguments args_;
  Broadcast shapes_;
  TermSum<SlopeTerm> sum_;
};

Status CheckOrder(const Arguments& args) { return ParseOrder(args).status(); }

Status MakePReluGradient(GradientBuilder& builder) {
  if (builder.output(0) == builder.input(0)) {
    return InvalidArgument("its gradient needs '", builder.input(0),
                           "', which it overwrites");
  }
  builder.Emit("PReluGradient",
               {builder.output(0), builder.output_gradient(0), builder.input(0),
                builder.input(1)},
               {builder.InputGradient(0), builder.InputGradient(1)});
  return OkStatus();
}

}  // namespace

Status RegisterPRelu(Registry& registry) {
  PF_RETURN_IF_ERROR(AddOnBothDevices(
      registry,
      {.type = "PRelu",
       .doc = "Computes X where it is positive, and `slope * X` elsewhere.",
       .inputs = {{"X", "A float tensor."},
                  {"slope", "Of X's type: one, or one for each channel."}},
       .outputs = {{"Y", "Of X's type and shape. May be X."}},
       .args = {OrderArgSpec()},
       .check = CheckOrder,
       .infer = InferPRelu,
       .in_place = OverFirstInput,
       .gradient = MakePReluGradient,
       .traits = Always(
           {.layout = LayoutRule::kOrderArgument, .sixteen_bits = true})},
      MakeOperator<PReluOperator>));
  return AddOnBothDevices(registry,
                          {.type = "PReluGradient",
                           .doc = "The gradient of `PRelu`.",
                           .inputs = {{"Y", "The forward output. Not read."},
                                      {"dY", "Its gradient."},
                                      {"X", "The first forward input."},
                                      {"slope", "The second."}},
                           .outputs = {{"dX", "The gradient of X."},
                                       {"dSlope", "The gradient of slope."}},
                           .args = {OrderArgSpec()},
                           .check = CheckOrder,
                           .infer = InferPReluGradient},
                          MakeOperator<PReluOperator>);
}

}  // namespace portafilter
