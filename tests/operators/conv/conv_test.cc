// The four operators, as a net uses them, on both devices.
#include <cmath>
#include <numeric>

#include "proto/net.pb.h"
#include "tests/operators/conv/layer.h"
#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"
#include "tools/gradcheck/checker.h"

namespace portafilter {
namespace {

class ConvTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(ConvTest);

void CheckRandomLayers(Device device, int first_seed, int count,
                       const std::string& args, bool tensor_cores) {
  for (int seed = first_seed; seed < first_seed + count; ++seed) {
    Random random(seed);
    const Layer layer = RandomLayer(random);
    EXPECT_TRUE(LayerIsRight(
        device, layer, RandomPartOf(layer, random), args,
        ConvTolerance(layer.data_type, tensor_cores && !device.is_cpu())))
        << "seed " << seed;
  }
}

TEST_P(ConvTest, RandomLayersMatchTheReference) {
  CheckRandomLayers(device(), 0, 600, "", true);
}

TEST_P(ConvTest, RandomLayersMatchWithoutTensorCores) {
  CheckRandomLayers(device(), 1000, 300, "enable_tensor_core=0", false);
}

TEST_P(ConvTest, RandomLayersMatchWithoutWorkspace) {
  CheckRandomLayers(device(), 2000, 200, "ws_nbytes_limit=0", true);
}

TEST_P(ConvTest, RandomLayersMatchWhenDeterministic) {
  CheckRandomLayers(device(), 3000, 200, "deterministic=1", true);
}

TEST_P(ConvTest, RandomLayersMatchAfterASearch) {
  CheckRandomLayers(device(), 4000, 40, "exhaustive_search=1", true);
}

TEST_P(ConvTest, ImagesLargerThanOneCpuTileMatch) {
  for (const bool transposed : {false, true}) {
    const Layer layer = SquareLayer(transposed, 2, 8, 45, 5);
    for (const ConvProblem& problem : {layer.Forward(), layer.Backward()}) {
      EXPECT_TRUE(LayerIsRight(device(), layer, problem, "enable_tensor_core=0",
                               ConvTolerance(DataType::kFloat32, false)));
    }
  }
}

// Mostly zeros, so that every sum is exact even in bfloat16.
Values SparseIntegers(const Shape& shape, Random& random) {
  Values values(NumElements(shape));
  for (double& value : values) value = random.Pick({-1, 0, 0, 0, 1});
  return values;
}

double Dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// The output is linear in each input, so a finite difference of any size is
// exact. That lets even 16-bit gradients be checked numerically.
void CheckGradientsByDifferences(Device device, const Layer& layer,
                                 Random& random) {
  const std::string op = Op(layer.type(), "X,W,b", "Y", layer.args);
  const std::pair<std::string, Shape> inputs[] = {
      {"X", layer.InputShape()},
      {"W", layer.FilterShape()},
      {"b", {layer.output_channels()}}};
  TestNet net(device);
  for (const auto& [blob, shape] : inputs) {
    net.Feed(blob, shape, SparseIntegers(shape, random), layer.data_type);
  }
  const Values weights = SparseIntegers(layer.OutputShape(), random);
  net.Feed("Y_grad", layer.OutputShape(), weights, layer.data_type);
  ASSERT_OK(net.Run(op));
  ASSERT_OK(net.RunGradientOf(op));
  const double loss = Dot(net.Fetch("Y"), weights);

  for (const auto& [blob, shape] : inputs) {
    const Values start = net.Fetch(blob);
    for (int probe = 0; probe < 3; ++probe) {
      const Values step = SparseIntegers(shape, random);
      Values moved = start;
      for (size_t i = 0; i < moved.size(); ++i) moved[i] += step[i];
      net.Feed(blob, shape, moved, layer.data_type);
      ASSERT_OK(net.Run(op));
      // A wrong gradient is off by a whole number; an FFT engine by far less.
      EXPECT_NEAR(Dot(net.Fetch("Y"), weights) - loss,
                  Dot(net.Fetch(blob + "_grad"), step), 0.05)
          << blob << " of " << layer.Backward();
    }
    net.Feed(blob, shape, start, layer.data_type);
  }
}

TEST_P(ConvTest, GradientsMatchFiniteDifferences) {
  Random random(1);
  for (const bool transposed : {false, true}) {
    for (const int rank : {1, 2, 3}) {
      for (const Order order : {Order::kNchw, Order::kNhwc}) {
        for (const int groups : {1, 3}) {
          for (const DataType type : kFloatTypes) {
            CheckGradientsByDifferences(
                device(),
                RandomLayer(random, transposed, rank, order, groups, type),
                random);
          }
        }
      }
    }
  }
}

TEST_P(ConvTest, GradientMakerHandlesEveryActivation) {
  Random random(2);
  std::vector<std::string> activations = {"leaky_relu activation_alpha=-0.5"};
  for (const ActivationFacts& facts : kActivations)
    activations.emplace_back(facts.name);
  for (const std::string& activation : activations) {
    for (const bool transposed : {false, true}) {
      for (const Order order : {Order::kNchw, Order::kNhwc}) {
        const Layer layer = RandomLayer(random, transposed,
                                        static_cast<int>(random.Between(1, 3)),
                                        order, 2, DataType::kFloat64);
        TestNet net(device());
        for (const auto& [blob, shape] :
             {std::pair<const char*, Shape>{"X", layer.InputShape()},
              {"W", layer.FilterShape()},
              {"b", {layer.output_channels()}}}) {
          net.Feed(blob, shape,
                   random.Uniform(NumElements(shape), layer.data_type),
                   layer.data_type);
        }
        const NetDef def =
            ParseNet(Op(layer.type(), "X,W,b", "Y",
                        StrCat(layer.args, "activation=", activation)) +
                     "external_output: 'Y'");
        EXPECT_OK(CheckGradients(BuiltinRegistry(), def, net.workspace(),
                                 {.device = device()}))
            << activation << " on " << layer.Forward();
      }
    }
  }
}

// Convolves 1, 2, 3... with `filter`, in 1D.
Values Convolve1d(Device device, const std::string& type, int64_t size,
                  const Values& filter, const std::string& args) {
  TestNet net(device);
  Values x(size);
  std::iota(x.begin(), x.end(), 1);
  net.Feed("X", {1, 1, size}, x);
  net.Feed("W", {1, 1, std::ssize(filter)}, filter);
  EXPECT_OK(net.Run(
      Op(type, "X,W", "Y", StrCat("kernels=[", filter.size(), "] ", args))));
  Values y = net.Fetch("Y");
  for (double& value : y) value = std::round(value * 100) / 100;
  return y;
}

TEST_P(ConvTest, SamePadsTheTailMoreAndMayCrop) {
  EXPECT_EQ(Convolve1d(device(), "Conv1D", 4, {1, 10}, "legacy_pad=2"),
            (Values{21, 32, 43, 4}));
  EXPECT_EQ(
      Convolve1d(device(), "Conv", 4, {1, 10}, "legacy_pad=2 dilations=[2]"),
      (Values{20, 31, 42, 3}));
  // The total padding is -2, so the first position is dropped.
  EXPECT_EQ(Convolve1d(device(), "Conv", 6, {1}, "legacy_pad=2 strides=[3]"),
            (Values{2, 5}));
  EXPECT_EQ(Convolve1d(device(), "Conv", 4, {1, 10}, "legacy_pad=1"),
            (Values{21, 32, 43}));
}

TEST_P(ConvTest, TransposeDoesNotPadForSameOrValid) {
  for (const char* legacy : {"legacy_pad=1", "legacy_pad=2"}) {
    EXPECT_EQ(Convolve1d(device(), "ConvTranspose1D", 2, {1, 10, 100},
                         StrCat(legacy, " strides=[2]")),
              (Values{1, 10, 102, 20, 200}));
  }
  EXPECT_EQ(Convolve1d(device(), "ConvTranspose", 2, {1, 10},
                       "strides=[2] adjs=[2] pads=[1:0]"),
            (Values{10, 2, 20, 0, 0}));
}

TEST_P(ConvTest, EmptyBatchGivesZeroGradients) {
  for (const bool transposed : {false, true}) {
    const Layer layer = SquareLayer(transposed, 0, 2, 4, 3);
    ConvProblem adding = layer.Backward();
    adding.accumulate = true;
    for (const ConvProblem& problem :
         {layer.Forward(), layer.Backward(), adding}) {
      EXPECT_TRUE(
          LayerIsRight(device(), layer, problem, "force_algo=[1:1:1]", 0));
    }
  }
}

TEST_P(ConvTest, SixteenBitBiasGradientSumsInFloat32) {
  TestNet net(device());
  const Values ones(1600, 1);
  net.Feed("X", {1, 1, 40, 40}, ones, DataType::kBFloat16);
  net.Feed("dY", {1, 1, 40, 40}, ones, DataType::kBFloat16);
  net.Feed("W", {1, 1, 1, 1}, {1}, DataType::kBFloat16);
  ASSERT_OK(net.Run(Op("ConvGradient", "X,W,dY", "dW,db", "kernel=1")));
  EXPECT_EQ(net.Fetch("db"), Values{1600});
  EXPECT_EQ(net.Fetch("dW"), Values{1600});
}

TEST_P(ConvTest, AccumulationStartsFromZeroAndSparesTheInputGradient) {
  TestNet net(device());
  net.Feed("X", {1, 1, 2}, {1, 2});
  net.Feed("W", {1, 1, 1}, {3});
  net.Feed("dY", {1, 1, 2}, {10, 20});
  const std::string op = Op("ConvGradient", "X,W,dY", "dW,db,dX",
                            "kernels=[1] accumulate=1 scale=0.5");
  ASSERT_OK(net.Run(op + op + op));
  EXPECT_EQ(net.Fetch("dW"), Values{75});
  EXPECT_EQ(net.Fetch("db"), Values{45});
  EXPECT_EQ(net.Fetch("dX"), (Values{30, 60}));

  net.Feed("db", {2}, {7, 8});
  EXPECT_ERROR(net.Run(op), "cannot accumulate into blob 'db'");
  EXPECT_EQ(net.Fetch("dW"), Values{75});
  EXPECT_EQ(net.Fetch("db"), (Values{7, 8}));
}

TEST_P(ConvTest, BothRelusKeepNan) {
  TestNet net(device());
  net.Feed("X", {3, 1, 1}, {NAN, -1, 7});
  net.Feed("W", {1, 1, 1}, {1});
  ASSERT_OK(net.Run(Op("Conv", "X,W", "Y", "kernels=[1] activation=relu")));
  EXPECT_TRUE(AllNear(net.Fetch("Y"), {NAN, 0, 7}, 0));
  ASSERT_OK(net.Run(Op("Conv", "X,W", "Y", "kernels=[1] activation=relu6")));
  EXPECT_TRUE(AllNear(net.Fetch("Y"), {NAN, 0, 6}, 0));
}

}  // namespace
}  // namespace portafilter
