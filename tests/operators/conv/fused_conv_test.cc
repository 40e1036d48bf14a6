#include <cmath>
#include <string>
#include <tuple>
#include <vector>

#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

class FusedConvTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(FusedConvTest);

// X becomes relu(2 x - 3) = 0, 1, 3, and its padding stays zero.
TEST_P(FusedConvTest, StepsAndStatisticsByHand) {
  for (const DataType type : kFloatTypes) {
    TestNet net(device());
    net.Feed("X", {1, 1, 3}, {1, 2, 3}, type);
    net.Feed("W", {2, 1, 3}, {1, 1, 1, 0, -1, 0}, type);
    net.Feed("b", {2}, {1, 0}, type);
    net.Feed("gain", {1}, {2}, type);
    net.Feed("offset", {1, 1}, {-3});
    net.Feed("factor", {2}, {2, 4});
    net.Feed("more", {1, 2, 3}, {1, 1, 1, 2, 2, 2}, type);
    ASSERT_OK(
        net.Run(Op("FusedConv", "X,W,b,gain,offset,factor,more", "Y,S",
                   "kernels=[3] pads=[1:1] before=scale+sample_shift+relu "
                   "after=scale+add+leaky_relu:0.5")));
    EXPECT_EQ(net.Fetch("Y"), (Values{5, 11, 11, 2, -1, -5}));
    EXPECT_EQ(net.ShapeOf("S"), (Shape{1, 2, 2}));
    EXPECT_EQ(net.Fetch("S"), (Values{27, 267, -4, 30}));
  }
}

TEST_P(FusedConvTest, SnakeReadsItsTwoRows) {
  TestNet net(device());
  net.Feed("X", {1, 1, 1}, {1});
  net.Feed("W", {2, 1, 1}, {1, 2});
  net.Feed("ab", {2, 2}, {3, 5, 7, 11});
  ASSERT_OK(net.Run(
      Op("FusedConv", "X,W,ab", "Y", "kernels=[1] no_bias=1 after=snake")));
  EXPECT_TRUE(AllNear(
      net.Fetch("Y"),
      {1 + 7 * std::pow(std::sin(3), 2), 2 + 11 * std::pow(std::sin(10), 2)},
      1e-6));
}

Values SmallIntegers(Random& random, const Shape& shape) {
  Values values(NumElements(shape));
  for (double& value : values) value = random.Between(-2, 2);
  return values;
}

// Before the steps, dX is 2, 4, 6, 8.
TEST_P(FusedConvTest, AGradientsStepsByHand) {
  for (const auto& [steps, dz, sums] :
       std::vector<std::tuple<std::string, Values, Values>>{
           {"", {3, 5, 7, 9}, {24, 70}},
           {"slope_relu+", {0, 0, 7, 9}, {16, 57}},
           {"slope_relu6+", {0, 0, 7, 0}, {7, 21}},
           {"slope_leaky_relu:0.5+", {1.5, 2.5, 7, 9}, {20, 63.5}}}) {
    for (const DataType type : kFloatTypes) {
      TestNet net(device());
      net.Feed("X", {1, 1, 4}, {-1, 0, 5, 6}, type);
      net.Feed("W", {1, 1, 1}, {2}, type);
      net.Feed("G", {1, 1, 4}, {1, 2, 3, 4}, type);
      net.Feed("ones", {1, 1, 4}, {1, 1, 1, 1}, type);
      ASSERT_OK(net.Run(Op("FusedConvGradient", "X,W,G,ones,G", "dW,db,dZ,S",
                           "kernels=[1] after=add+" + steps + "correlate")));
      EXPECT_EQ(net.Fetch("dW"), Values{38});
      EXPECT_EQ(net.Fetch("db"), Values{10});
      EXPECT_EQ(net.Fetch("dZ"), dz) << steps;
      EXPECT_EQ(net.Fetch("S"), sums) << steps;
    }
  }
}

// X has zeros and sixes, which the plans' own check lacks.
TEST_P(FusedConvTest, AGradientsStepsAreExactOverManyTiles) {
  constexpr int64_t kChannels = 136;
  const Shape image = {3, 23, 21, kChannels};
  for (const int64_t side : {1, 3}) {
    for (const std::string solver :
         {"", "general", "halo", "patch_gradients"}) {
      if (solver == "patch_gradients" && side > 1) continue;
      Random random(1);
      TestNet net(device());
      const auto feed = [&](const char* blob, const Shape& shape, int factor) {
        Values values = SmallIntegers(random, shape);
        for (double& value : values) value *= factor;
        net.Feed(blob, shape, values, DataType::kFloat16);
        return values;
      };
      const Values x = feed("X", image, 3);
      const Values other = feed("other", image, 1);
      const Values t = feed("T", image, 1);
      feed("W", {24, side, side, kChannels}, 1);
      feed("dY", {3, 23, 21, 24}, 1);
      const std::string layer =
          StrCat("order=NHWC no_bias=1 kernel=", side, " pad=", side / 2);
      ASSERT_OK(net.Run(Op("ConvGradient", "X,W,dY", "plain_dW,dX", layer)));
      const Status status = net.Run(Op(
          "FusedConvGradient", "X,W,dY,other,T",
          solver == "halo" ? "dZ,S" : "dW,dZ,S",
          StrCat(layer, " after=add+slope_relu6+correlate batch_statistics=",
                 side == 1 ? 1 : 0, solver.empty() ? "" : " solver=" + solver,
                 solver == "halo" ? " no_gradient_to_filter=1" : "")));
      if (status.message().find("9.0") != std::string::npos) continue;
      ASSERT_OK(status);
      Values dz = net.Fetch("dX");
      const int64_t samples = side == 1 ? 1 : image[0];
      Values sums(2 * samples * kChannels);
      for (size_t i = 0; i < dz.size(); ++i) {
        dz[i] = x[i] > 0 && x[i] < 6 ? dz[i] + other[i] : 0;
        const size_t plane =
            i / (dz.size() / samples) * kChannels + i % kChannels;
        sums[2 * plane] += dz[i];
        sums[2 * plane + 1] += dz[i] * t[i];
      }
      EXPECT_EQ(net.Fetch("dZ"), dz) << solver;
      EXPECT_EQ(net.Fetch("S"), sums) << solver;
      if (solver == "halo") continue;
      EXPECT_EQ(net.Fetch("dW"), net.Fetch("plain_dW")) << solver;
    }
  }
}

TEST_P(FusedConvTest, BadGradientStepsAreNamed) {
  TestNet net(device());
  net.Feed("X", {2, 1, 1}, {1, 2});
  net.Feed("W", {1, 1, 1}, {1});
  const auto run = [&](const char* inputs, const char* outputs,
                       const std::string& args) {
    return net.Run(
        Op("FusedConvGradient", inputs, outputs, "kernels=[1] " + args));
  };
  EXPECT_ERROR(run("X,W,X,X", "dW,db,S", ""), "end with dX");
  EXPECT_ERROR(run("X,W,X,X", "dW,db,dX,S", "after=add"), "correlate");
  EXPECT_ERROR(run("X,W,X,X", "dW,db,dX,S", "after=slope_silu+correlate"),
               "slope_silu");
  EXPECT_ERROR(run("X,W,X,W", "dW,db,dX,S", ""), "after0 is");
  EXPECT_ERROR(run("X,W,X,X", "dW,db,dX,S", "batch_statistics=1"), "NHWC");
  EXPECT_ERROR(net.Run(Op("FusedConv", "X,W", "Y",
                          "kernels=[1] no_bias=1 after=slope_relu")),
               "FusedConvGradient");
}

TEST_P(FusedConvTest, JoinedInputsAreAConcatenation) {
  for (const std::string order : {"NCHW", "NHWC"}) {
    for (const std::string type : {"Conv", "ConvTranspose"}) {
      Random random(1);
      TestNet net(device());
      const auto feed = [&](const char* blob, int64_t outer, int64_t channels,
                            int64_t side) {
        const Shape shape = order == "NCHW"
                                ? Shape{outer, channels, side, side}
                                : Shape{outer, side, side, channels};
        net.Feed(blob, shape, SmallIntegers(random, shape), DataType::kFloat16);
      };
      feed("A", 2, 8, 19);
      feed("B", 2, 40, 19);
      feed("C", 2, 16, 19);
      feed("R", 2, 24, 19);
      feed("W", type == "Conv" ? 24 : 64, type == "Conv" ? 64 : 24, 3);
      const std::string window = "kernel=3 pad=1 order=" + order;
      ASSERT_OK(net.Run(
          Op("Concat", "A,B,C", "X,sizes", "order=" + order) +
          Op(type, "X,W", "Z", window) + Op("Add", "Z,R", "sum") +
          Op("Relu", "sum", "apart") +
          Op("Fused" + type, "A,W,R,B,C", "fused",
             window + " no_bias=1 residual=1 joined=2 activation=relu")));
      EXPECT_EQ(net.Fetch("fused"), net.Fetch("apart")) << type << order;
    }
  }
}

TEST_P(FusedConvTest, JoinedFramesByHand) {
  for (const bool last : {false, true}) {
    TestNet net(device());
    const auto frames = [&](int64_t outer, int64_t count) {
      return last ? Shape{outer, count, 1, 1, 1} : Shape{outer, 1, count, 1, 1};
    };
    net.Feed("cache", frames(2, 1), {1, 4});
    net.Feed("X", frames(2, 2), {2, 3, 5, 6});
    net.Feed("W", frames(1, 2), {10, 1});
    ASSERT_OK(net.Run(
        Op("FusedConv", "cache,W,X", "Y",
           StrCat("kernels=[2:1:1] no_bias=1 joined=1 join_frames=1 order=",
                  last ? "NHWC" : "NCHW"))));
    EXPECT_EQ(net.Fetch("Y"), (Values{12, 23, 45, 56}));
  }
}

TEST_P(FusedConvTest, AnEmptyBatchHasEmptyResults) {
  TestNet net(device());
  net.Feed("X", {0, 4, 8}, {});
  net.Feed("W", {8, 1, 8}, Values(64));
  ASSERT_OK(net.Run(Op("FusedConv", "X,W", "Y,S",
                       "kernels=[1] order=NHWC no_bias=1 before=relu")));
  EXPECT_EQ(net.ShapeOf("S"), (Shape{0, 8, 2}));
}

TEST(FusedConvArgumentsTest, MistakesAreNamed) {
  TestNet net(Device::Cpu());
  net.Feed("X", {2, 3, 4}, Values(24));
  net.Feed("W", {5, 3, 1}, Values(15));
  net.Feed("three", {3}, Values(3));
  net.Feed("half", {5}, Values(5), DataType::kFloat16);
  const auto run = [&](const char* inputs, const std::string& args) {
    return net.Run(
        Op("FusedConv", inputs, "Y", "kernels=[1] no_bias=1 " + args));
  };
  EXPECT_OK(run("X,W,three", "before=scale"));
  EXPECT_ERROR(run("X,W", "before=scale"), "X, filter, before0; but got 2");
  EXPECT_ERROR(run("X,W", "after=scael"), "'after' is 'scael'");
  EXPECT_ERROR(run("X,W", "after=relu+relu+relu+relu+relu"), "up to 4 steps");
  EXPECT_ERROR(run("X,W,X", "before=add"), "only be in 'after'");
  EXPECT_ERROR(run("X,W,three", "after=shift"), "expected float32 [5]");
  EXPECT_ERROR(run("X,W,half", "after=shift"), "is float16 [5]");
  EXPECT_ERROR(run("X,W,three", "before=sample_scale"), "float32 [2, 3]");
  EXPECT_ERROR(run("X,W,X", "residual=1"), "expected float32 [2, 5, 4]");
  EXPECT_ERROR(run("X,W,W", "joined=1"), "only their channels may differ");
  EXPECT_ERROR(run("X,W,three", "joined=1"), "only their channels may differ");
  EXPECT_ERROR(run("X,W,X", "joined=1"), "expected 6");
  EXPECT_ERROR(run("X,W,X", "joined=1 join_frames=1"), "three spatial axes");
  EXPECT_ERROR(run("X,W", "joined=6"), "expected 0 to 5");
}

}  // namespace
}  // namespace portafilter
