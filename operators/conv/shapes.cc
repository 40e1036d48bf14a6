#include "operators/conv/shapes.h"

#include <algorithm>
#include <array>

namespace portafilter {
namespace {

// An image or a filter, whatever its order.
struct Dimensions {
  int64_t outer = 1;  // The batch, or the filter's first axis.
  int64_t channels = 0;
  Shape spatial;
};

Dimensions Unpack(Shape shape, Order order, bool has_outer) {
  Dimensions dimensions;
  if (has_outer) {
    dimensions.outer = shape.front();
    shape.erase(shape.begin());
  }
  const auto channel = order == Order::kNchw ? shape.begin() : shape.end() - 1;
  dimensions.channels = *channel;
  shape.erase(channel);
  dimensions.spatial = shape;
  return dimensions;
}

Shape Pack(const Dimensions& dimensions, Order order, bool has_outer) {
  Shape shape = dimensions.spatial;
  shape.insert(order == Order::kNchw ? shape.begin() : shape.end(),
               dimensions.channels);
  if (has_outer) shape.insert(shape.begin(), dimensions.outer);
  return shape;
}

Status CheckTypesAndRanks(const ConvSettings& settings,
                          const TensorSpecs& inputs) {
  const std::array names = {"the input", "the filter",
                            settings.kind.gradient ? "dY" : "the bias",
                            "the residual"};
  if (!IsFloat(inputs[0].type)) {
    return InvalidArgument("the input is ", inputs[0].type,
                           "; expected float32, float16, bfloat16 or float64");
  }
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (inputs[i].type != inputs[0].type) {
      return InvalidArgument("the input is ", inputs[0].type, " but ", names[i],
                             " is ", inputs[i].type,
                             "; they must have the same type");
    }
  }
  const size_t rank = settings.window.rank();
  for (size_t i = 0; i < 2; ++i) {
    const size_t axes = inputs[i].shape.size();
    if (axes != rank + 2 && (i == 1 || axes != rank + 1)) {
      return InvalidArgument(names[i], " has ", axes, " axes, but a kernel of ",
                             rank, " spatial axes needs ", rank + 2,
                             " (the length of 'kernels' sets the rank)");
    }
  }
  return OkStatus();
}

// Returns the output's channels.
StatusOr<int64_t> CheckFilter(const ConvSettings& settings,
                              const Dimensions& image,
                              const Dimensions& filter) {
  const char* order = settings.window.order == Order::kNchw ? "NCHW" : "NHWC";
  const int64_t groups = settings.groups;
  if (filter.spatial != settings.window.kernel) {
    return InvalidArgument(
        "the kernel argument is ", ShapeToString(settings.window.kernel),
        ", but in order ", order, " the filter's spatial size is ",
        ShapeToString(filter.spatial));
  }
  if (image.channels % groups != 0) {
    return InvalidArgument("'group' is ", groups,
                           ", which does not divide the input's ",
                           image.channels, " channels (order ", order, ")");
  }
  if (settings.kind.transposed) {
    if (filter.outer != image.channels) {
      return InvalidArgument("the filter's first axis is ", filter.outer,
                             "; expected the input's ", image.channels,
                             " channels (order ", order, ")");
    }
    PF_RETURN_IF_ERROR(CheckShape(Shape{filter.channels, groups}));
    return filter.channels * groups;
  }
  if (filter.channels != image.channels / groups) {
    return InvalidArgument(
        "the filter has ", filter.channels, " input channels; expected ",
        image.channels / groups, ": the input's ", image.channels,
        " channels (order ", order, ") over 'group' ", groups);
  }
  if (filter.outer % groups != 0) {
    return InvalidArgument("'group' is ", groups,
                           ", which does not divide the ", filter.outer,
                           " filters");
  }
  return filter.outer;
}

// `size` is that of the operator's input.
StatusOr<ConvAxis> ResolveAxis(const ConvSettings& settings, int index,
                               int64_t size) {
  const Window& window = settings.window;
  ConvAxis axis = {.kernel = window.kernel[index],
                   .stride = window.stride[index],
                   .dilation = window.dilation[index]};
  if (settings.kind.transposed) {
    PF_RETURN_IF_ERROR(CheckShape(Shape{size, axis.stride}));
    const int64_t full =
        (size - 1) * axis.stride + axis.reach() + settings.adj[index];
    axis.out = size;
    axis.pad = window.pad_head[index];
    axis.in = full - axis.pad - window.pad_tail[index];
    if (!settings.output_shape.empty() || window.auto_pad != AutoPad::kNotSet) {
      axis.in = settings.output_shape.empty() ? size * axis.stride
                                              : settings.output_shape[index];
      axis.pad = window.HeadOf(std::max<int64_t>(full - axis.in, 0));
      if (axis.in - full + settings.adj[index] >
          std::max(axis.stride, axis.dilation - 1)) {
        return InvalidArgument("on spatial axis ", index, " 'output_shape' is ",
                               axis.in, ", but the input reaches only ", full);
      }
    }
    if (axis.in < 0) {
      return InvalidArgument("on spatial axis ", index, " the pads crop ",
                             full - axis.in, " positions from an output of ",
                             full);
    }
  } else {
    PF_ASSIGN_OR_RETURN(const WindowExtent extent,
                        SlideWindow(window, index, size));
    axis.in = size;
    axis.out = extent.out;
    axis.pad = extent.pad_head;
  }
  // Settings that have no effect would only narrow the choice of solvers.
  if (axis.kernel == 1) axis.dilation = 1;
  return axis;
}

Status AddForward(const ConvSettings& settings, const TensorSpecs& inputs,
                  const TensorSpec& output, int64_t channels,
                  InferredConv& conv) {
  conv.problem.writes = settings.kind.transposed ? Side::kX : Side::kY;
  conv.problem.bias = inputs.size() > 2;
  conv.problem.activation = settings.activation;
  if (conv.problem.bias && inputs[2].shape != Shape{channels}) {
    return InvalidArgument("the bias has shape ",
                           ShapeToString(inputs[2].shape), "; expected [",
                           channels, "], one value for each output channel");
  }
  conv.problem.residual = inputs.size() > 3;
  if (conv.problem.residual && inputs[3].shape != output.shape) {
    return InvalidArgument(
        "the residual has shape ", ShapeToString(inputs[3].shape),
        "; expected the output's, ", ShapeToString(output.shape));
  }
  conv.outputs = {output};
  return OkStatus();
}

Status AddBackward(const ConvSettings& settings, const TensorSpecs& inputs,
                   const TensorSpec& output, int64_t channels,
                   InferredConv& conv) {
  if (inputs[2].shape != output.shape) {
    return InvalidArgument("dY has shape ", ShapeToString(inputs[2].shape),
                           "; expected the forward output's, ",
                           ShapeToString(output.shape));
  }
  const bool transposed = settings.kind.transposed;
  ConvProblem& problem = conv.problem;
  if (settings.outputs.filter >= 0) {
    problem.wgrad = true;
    conv.outputs.push_back(inputs[1]);
  }
  if (settings.outputs.bias >= 0) {
    problem.sums = transposed ? Side::kX : Side::kY;
    conv.outputs.push_back({problem.type, {channels}});
  }
  if (problem.pass_count() > 0) {
    problem.accumulate = settings.accumulate;
    problem.scale = settings.scale;
  }
  if (settings.outputs.input >= 0) {
    problem.writes = transposed ? Side::kY : Side::kX;
    conv.outputs.push_back(inputs[0]);
  }
  return OkStatus();
}

}  // namespace

StatusOr<InferredConv> InferConv(const ConvSettings& settings,
                                 const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckTypesAndRanks(settings, inputs));
  const Order order = settings.window.order;
  const int rank = settings.window.rank();
  const bool transposed = settings.kind.transposed;
  const bool batched = std::ssize(inputs[0].shape) == rank + 2;
  const Dimensions image = Unpack(inputs[0].shape, order, batched);
  Dimensions result = {.outer = image.outer};
  PF_ASSIGN_OR_RETURN(
      result.channels,
      CheckFilter(settings, image, Unpack(inputs[1].shape, order, true)));

  InferredConv conv = {.problem = {.type = inputs[0].type, .order = order}};
  ConvGeometry& geometry = conv.problem.geometry;
  geometry.batch = image.outer;
  geometry.channels = transposed ? result.channels : image.channels;
  geometry.filters = transposed ? image.channels : result.channels;
  geometry.groups = settings.groups;
  for (int index = 0; index < rank; ++index) {
    ConvAxis& axis = geometry.axes[3 - rank + index];
    PF_ASSIGN_OR_RETURN(axis,
                        ResolveAxis(settings, index, image.spatial[index]));
    result.spatial.push_back(transposed ? axis.in : axis.out);
  }

  const TensorSpec output = {inputs[0].type, Pack(result, order, batched)};
  PF_RETURN_IF_ERROR(CheckShape(output.shape).WithContext("the output"));
  PF_RETURN_IF_ERROR((settings.kind.gradient ? AddBackward : AddForward)(
      settings, inputs, output, result.channels, conv));
  return conv;
}

}  // namespace portafilter
