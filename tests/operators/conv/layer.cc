#include "tests/operators/conv/layer.h"

#include <algorithm>
#include <iomanip>
#include <utility>

#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

Shape AxisValues(const Layer& layer, int64_t ConvAxis::*field) {
  Shape values;
  for (int axis = 3 - layer.rank; axis < 3; ++axis) {
    values.push_back(layer.geometry.axes[axis].*field);
  }
  return values;
}

Shape WithChannels(const Layer& layer, int64_t channels, Shape shape) {
  shape.insert(layer.order == Order::kNchw ? shape.begin() : shape.end(),
               channels);
  return shape;
}

Shape ImageShape(const Layer& layer, bool x_side) {
  const ConvGeometry& g = layer.geometry;
  Shape shape =
      WithChannels(layer, x_side ? g.channels : g.filters,
                   AxisValues(layer, x_side ? &ConvAxis::in : &ConvAxis::out));
  if (layer.batched) shape.insert(shape.begin(), g.batch);
  return shape;
}

std::string List(const std::string& name, const Shape& values) {
  return StrCat(" ", name, "=[", StrJoin(values, ":"), "]");
}

void WriteArguments(const Shape& tails, const Shape& adjs, Layer& layer) {
  Shape pads = AxisValues(layer, &ConvAxis::pad);
  pads.insert(pads.end(), tails.begin(), tails.end());
  layer.args =
      StrCat("order=", layer.order == Order::kNchw ? "NCHW" : "NHWC",
             " group=", layer.geometry.groups,
             List("kernels", AxisValues(layer, &ConvAxis::kernel)),
             List("strides", AxisValues(layer, &ConvAxis::stride)),
             List("dilations", AxisValues(layer, &ConvAxis::dilation)),
             List("pads", pads), adjs.empty() ? "" : List("adjs", adjs), " ");
}

}  // namespace

Shape Layer::InputShape() const { return ImageShape(*this, !transposed); }

Shape Layer::OutputShape() const { return ImageShape(*this, transposed); }

Shape Layer::FilterShape() const {
  Shape shape = WithChannels(*this, geometry.channels / geometry.groups,
                             AxisValues(*this, &ConvAxis::kernel));
  shape.insert(shape.begin(), geometry.filters);
  return shape;
}

ConvProblem Layer::Forward() const {
  return {.geometry = geometry,
          .type = data_type,
          .order = order,
          .writes = transposed ? Side::kX : Side::kY,
          .bias = true};
}

ConvProblem Layer::Backward() const {
  return {.geometry = geometry,
          .type = data_type,
          .order = order,
          .writes = transposed ? Side::kY : Side::kX,
          .wgrad = true,
          .sums = transposed ? Side::kX : Side::kY};
}

Layer RandomLayer(Random& random, bool transposed, int rank, Order order,
                  int groups, DataType type, int scale) {
  Layer layer = {transposed, rank, !random.OneIn(8), type, order};
  ConvGeometry& g = layer.geometry;
  g.batch = layer.batched ? random.Between(1, 3) : 1;
  g.groups = groups;
  g.channels = groups * scale * random.Between(1, 3);
  g.filters = groups * scale * random.Between(1, 3);
  const bool unequal = random.OneIn(3);
  Shape tails;
  Shape adjs;
  for (int index = 3 - rank; index < 3; ++index) {
    const int64_t size = random.Between(1, 13 - 3 * rank);
    const int64_t kernel = random.Between(1, 5 - rank + 1);
    const int64_t stride = random.Pick({1, 1, 2, 3});
    const int64_t dilation = random.Pick({1, 1, 2});
    int64_t head = random.Between(0, 2);
    int64_t tail = unequal ? random.Between(0, 3) : head;
    if (transposed) {
      adjs.push_back(random.OneIn(2) ? 0 : random.Between(0, stride));
      const int64_t full =
          (size - 1) * stride + dilation * (kernel - 1) + 1 + adjs.back();
      if (full <= head + tail) head = tail = 0;
      g.axes[index] = {full - head - tail, size, kernel, stride,
                       dilation,           head};
    } else {
      g.axes[index] = MakeAxis(size, kernel, stride, dilation, head, tail);
    }
    tails.push_back(tail);
  }
  WriteArguments(tails, adjs, layer);
  return layer;
}

Layer RandomLayer(Random& random) {
  const bool transposed = random.OneIn(2);
  const auto rank = static_cast<int>(random.Between(1, 3));
  const Order order = random.Pick({Order::kNchw, Order::kNhwc});
  const int groups = random.Pick({1, 1, 2, 5});
  const DataType type = kFloatTypes[random.Between(0, 3)];
  // Tensor cores want channels in eights.
  const int scale = groups < 5 && random.OneIn(3) ? 8 : 1;
  return RandomLayer(random, transposed, rank, order, groups, type, scale);
}

ConvProblem RandomPartOf(const Layer& layer, Random& random) {
  if (random.OneIn(2)) {
    ConvProblem problem = layer.Forward();
    problem.bias = !random.OneIn(3);
    problem.activation =
        random.OneIn(2) ? Activation() : RandomActivation(random);
    return problem;
  }
  ConvProblem problem = layer.Backward();
  if (random.OneIn(4)) problem.sums = Side::kNone;
  if (random.OneIn(4)) {
    problem.writes = Side::kNone;
  } else if (random.OneIn(4)) {
    problem.wgrad = false;
  }
  problem.accumulate = random.OneIn(3);
  problem.scale = random.Pick({1.0F, 1.0F, -0.25F, 3.0F});
  return problem;
}

Layer SquareLayer(bool transposed, int64_t batch, int64_t channels,
                  int64_t size, int64_t kernel, DataType type, Order order) {
  Layer layer = {transposed, 2, true, type, order, {batch, channels, channels}};
  layer.geometry.axes[1] =
      layer.geometry.axes[2] = {size, size, kernel, 1, 1, kernel / 2};
  WriteArguments({kernel / 2, kernel / 2}, {}, layer);
  return layer;
}

LayerRun RunLayer(Device device, const Layer& layer, const ConvProblem& problem,
                  const ConvInputs& inputs, const std::string& args) {
  TestNet net(device);
  const auto feed = [&](const char* blob, const Shape& shape,
                        const Values& values) {
    net.Feed(blob, shape, values, layer.data_type);
  };
  feed("X", layer.InputShape(), layer.transposed ? inputs.y : inputs.x);
  feed("W", layer.FilterShape(), inputs.w);
  std::string text;
  if (problem.writes == layer.Forward().writes) {
    if (problem.bias) feed("b", {layer.output_channels()}, inputs.bias);
    text =
        Op(layer.type(), problem.bias ? "X,W,b" : "X,W", "out",
           StrCat(layer.args, args, ActivationArguments(problem.activation)));
  } else {
    feed("dY", layer.OutputShape(), layer.transposed ? inputs.x : inputs.y);
    if (!inputs.dw.empty()) feed("dW", layer.FilterShape(), inputs.dw);
    if (!inputs.db.empty()) feed("db", {layer.output_channels()}, inputs.db);
    text =
        Op(layer.type() + "Gradient", "X,W,dY",
           StrCat(problem.wgrad ? "dW," : "",
                  problem.has_bias_gradient() ? "db," : "",
                  problem.has_data_pass() ? "out" : ""),
           StrCat(layer.args, args, " no_gradient_to_filter=", !problem.wgrad,
                  " no_bias=", !problem.has_bias_gradient(),
                  " accumulate=", problem.accumulate, " scale=", std::showpoint,
                  problem.scale));
  }
  LayerRun run = {net.Run(text)};
  if (!run.status.ok()) return run;
  if (problem.has_data_pass()) {
    run.out = net.Fetch("out");
    EXPECT_EQ(net.ShapeOf("out"), ImageShape(layer, problem.dgrad()));
  }
  if (problem.wgrad) run.dw = net.Fetch("dW");
  if (problem.has_bias_gradient()) run.db = net.Fetch("db");
  return run;
}

testing::AssertionResult LayerIsRight(Device device, const Layer& layer,
                                      const ConvProblem& problem,
                                      const std::string& args,
                                      double tolerance) {
  Random random(7);
  const ConvInputs inputs = RandomInputs(problem, random);
  const ExpectedResults expected = ReferenceResults(problem, inputs);
  const LayerRun run = RunLayer(device, layer, problem, inputs, args);
  testing::AssertionResult result = IsOk(run.status);
  if (result) result = Matches(run.out, expected.out, tolerance) << " in out";
  if (result) result = Matches(run.dw, expected.dw, tolerance) << " in dW";
  if (result) result = Matches(run.db, expected.db, tolerance) << " in db";
  return result << " (" << problem << "; " << args << ")";
}

}  // namespace portafilter
