#include "operators/layout/resize.h"

#include <cmath>
#include <utility>

#include "core/gradient.h"
#include "operators/common/definition.h"
#include "operators/common/window.h"
#include "operators/layout/jobs.h"

namespace portafilter {
namespace {

constexpr const char* kScales[] = {"height_scale", "width_scale"};
constexpr char kUpsample[] = "UpsampleNearest";

float ScaleOf(const Arguments& args, int axis) {
  return static_cast<float>(args.type() == kUpsample
                                ? static_cast<double>(args.Int("scale"))
                                : args.Float(kScales[axis]));
}

StatusOr<int> ParseHeightAxis(const Arguments& args) {
  PF_ASSIGN_OR_RETURN(const Order order, ParseOrder(args));
  return order == Order::kNchw ? 2 : 1;
}

Status CheckResizeArgs(const Arguments& args) {
  for (const char* name : kScales) {
    if (args.Float(name) > 0 && std::isfinite(args.Float(name))) continue;
    return InvalidArgument("argument '", name, "' is ", args.Float(name),
                           "; expected a finite number above 0");
  }
  return ParseOrder(args).status();
}

// X is the last input of both operators.
StatusOr<TensorSpecs> InferResize(const Arguments& args,
                                  const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType(inputs));
  TensorSpec y = inputs.back();
  if (y.shape.size() != 4) {
    return InvalidArgument("X has rank ", y.shape.size(), "; expected 4");
  }
  PF_ASSIGN_OR_RETURN(const int height, ParseHeightAxis(args));
  for (int i = 0; i < 2; ++i) {
    // In float, as in Caffe2: there 10 * 0.7 is 7, and in double below it.
    const float size =
        static_cast<float>(y.shape[height + i]) * ScaleOf(args, i);
    if (size > static_cast<float>(kMaxElements)) {
      return InvalidArgument("a scale of ", ScaleOf(args, i),
                             " makes the output too large");
    }
    y.shape[height + i] = static_cast<int64_t>(size);
  }
  return TensorSpecs{y};
}

StatusOr<TensorSpecs> InferResizeGradient(const Arguments& args,
                                          const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const TensorSpecs y, InferResize(args, inputs));
  PF_RETURN_IF_ERROR(CheckShapeIs("dY", inputs[0], y[0].shape));
  return TensorSpecs{inputs[1]};
}

template <bool kBackward>
Status RunResize(const Arguments& args, const Context& context, Inputs inputs,
                 Outputs outputs) {
  const Tensor& input = *inputs[0];
  Tensor& output = *outputs[0];
  if (output.size() == 0) return OkStatus();
  if (input.size() == 0) {
    return RuntimeOf(context.device)
        .FillBytes(output.mutable_data(), 0, output.bytes(), context.stream);
  }
  const Shape& x = (kBackward ? output : input).shape();
  const Shape& y = (kBackward ? input : output).shape();
  PF_ASSIGN_OR_RETURN(const int height, ParseHeightAxis(args));
  const auto axis = [&](int i) {
    return ResizedAxis{ScaleOf(args, i), WideDivisor(x[height + i]),
                       WideDivisor(y[height + i])};
  };
  const ResizeGeometry geometry = {
      axis(0), axis(1), WideDivisor(FlattenAt(x, height + 2).columns)};
  return RunJob(context,
                ResizeJob{kBackward, input.type(), geometry, output.size(),
                          input.data(), output.mutable_data()});
}

std::optional<std::vector<int64_t>> RepeatsOf(const Arguments& args,
                                              const TensorSpecs& /*inputs*/) {
  constexpr float kMostRepeats = 1 << 10;
  std::vector<int64_t> repeats(4, 1);
  for (int i = 0; i < 2; ++i) {
    const float scale = ScaleOf(args, i);
    if (scale != std::floor(scale) || scale > kMostRepeats) return std::nullopt;
    repeats[*ParseHeightAxis(args) + i] = static_cast<int64_t>(scale);
  }
  return repeats;
}

Schema UpsampleSchema(Schema resize) {
  resize.type = kUpsample;
  resize.doc = "`ResizeNearest` by one whole number, as Detectron has it.";
  resize.args = {{"scale", ArgType::kInt, "Multiplies both sides.", 2},
                 OrderArgSpec()};
  resize.check = [](const Arguments& args) {
    if (args.Int("scale") > 0) return ParseOrder(args).status();
    return InvalidArgument("argument 'scale' is ", args.Int("scale"),
                           "; expected 1 or more");
  };
  resize.gradient = [](GradientBuilder& builder) {
    builder
        .Emit("ResizeNearestGradient",
              {builder.output_gradient(0), builder.input(0)},
              {builder.InputGradient(0)})
        .Remove("scale")
        .SetFloat(kScales[0], ScaleOf(builder.args(), 0))
        .SetFloat(kScales[1], ScaleOf(builder.args(), 1));
    return OkStatus();
  };
  return resize;
}

}  // namespace

Status RegisterResize(Registry& registry) {
  Schema backward = {
      .type = "ResizeNearestGradient",
      .doc = "The gradient of `ResizeNearest`.",
      .inputs = {{"dY", "The gradient of the forward output."},
                 {"X", "The forward input, for its shape."}},
      .outputs = {{"dX", "The gradient of X."}},
      .args = {{kScales[0], ArgType::kFloat, "Multiplies the height.", 1.0},
               {kScales[1], ArgType::kFloat, "Multiplies the width.", 1.0},
               {"order", ArgType::kString, "`NCHW` or `NHWC`.", "NCHW"}},
      .check = CheckResizeArgs,
      .infer = InferResizeGradient};
  Schema forward = {
      .type = "ResizeNearest",
      .doc =
          "Resizes images by repeating or dropping pixels. Output `i` on an "
          "axis reads input `floor(i / scale)`.",
      .inputs = {{"X", "A float tensor of rank 4."}},
      .outputs = {{"Y", "Its height and width are `floor(size * scale)`."}},
      .args = backward.args,
      .check = CheckResizeArgs,
      .infer = InferResize,
      .gradient =
          [](GradientBuilder& builder) {
            builder.Emit("ResizeNearestGradient",
                         {builder.output_gradient(0), builder.input(0)},
                         {builder.InputGradient(0)});
            return OkStatus();
          },
      .traits = Always({.layout = LayoutRule::kOrderArgument,
                        .sixteen_bits = true,
                        .repeats = RepeatsOf})};
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, UpsampleSchema(forward),
                                      Stateless(RunResize<false>)));
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, std::move(forward),
                                      Stateless(RunResize<false>)));
  return AddOnBothDevices(registry, std::move(backward),
                          Stateless(RunResize<true>));
}

}  // namespace portafilter
