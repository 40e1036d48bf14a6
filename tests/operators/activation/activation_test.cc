#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <string>
#include <utility>

#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

class ActivationTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(ActivationTest);

struct Pointwise {
  std::string type;
  std::function<double(double)> value;
  std::function<double(double)> slope_at_y;
};

TEST_P(ActivationTest, PointwiseValuesAndGradientsInPlace) {
  const Pointwise functions[] = {
      {"Relu", [](double x) { return std::max(x, 0.0); },
       [](double y) { return y > 0 ? 1 : 0; }},
      {"Sigmoid", [](double x) { return (1 + std::tanh(x / 2)) / 2; },
       [](double y) { return y - y * y; }},
      {"Tanh", [](double x) { return std::sinh(x) / std::cosh(x); },
       [](double y) { return 1 - y * y; }}};
  constexpr int kCount = 3 * 1367;  // Ends in a short pack.
  Random random(1);
  for (const DataType type : kFloatTypes) {
    for (const Pointwise& function : functions) {
      SCOPED_TRACE(StrCat(function.type, " ", type));
      Values expected = random.Uniform(kCount, type);
      Values slopes = random.Uniform(kCount, type);
      TestNet net(device());
      net.Feed("X", {3, kCount / 3}, expected, type);
      net.Feed("X_grad", {3, kCount / 3}, slopes, type);
      const std::string op = Op(function.type, "X", "X");
      ASSERT_OK(net.Run(op));
      ASSERT_OK(net.RunGradientOf(op));
      const Values y = net.Fetch("X");
      for (int i = 0; i < kCount; ++i) {
        expected[i] = function.value(expected[i]);
        slopes[i] *= function.slope_at_y(y[i]);
      }
      EXPECT_TRUE(AllNear(y, expected, 8 * UnitRoundoff(type)));
      EXPECT_TRUE(AllNear(net.Fetch("X_grad"), slopes, 8 * UnitRoundoff(type)));
    }
  }
}

TEST_P(ActivationTest, GatesAndTheirGradients) {
  const auto normal = [](double x) { return std::erfc(-x / std::sqrt(2)) / 2; };
  const std::pair<std::string, std::function<double(double)>> functions[] = {
      {Op("Swish", "X", "Y"),
       [](double x) { return x * (1 + std::tanh(x / 2)) / 2; }},
      {Op("Gelu", "X", "Y"), [&](double x) { return x * normal(x); }},
      {Op("Gelu", "X", "Y", "fast_gelu=1"),
       [](double x) {
         return x *
                (1 + std::tanh(std::sqrt(2 / std::numbers::pi) *
                               (x + 0.044715 * x * x * x))) /
                2;
       }},
      {Op("HardSwish", "X", "Y"),
       [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
      {Op("HardSigmoid", "X", "Y", "alpha=0.25"),
       [](double x) { return std::clamp(x / 4 + 0.5, 0.0, 1.0); }},
      {Op("Erf", "X", "Y"),
       [&](double x) { return 2 * normal(x * std::sqrt(2)) - 1; }}};
  const Values x = {-9, -3.25, -2.5, -1, -0.125, 0, 0.75, 1.5, 2.75, 3.5, 40};
  for (const DataType type : kFloatTypes) {
    for (const auto& [op, function] : functions) {
      SCOPED_TRACE(StrCat(op, " ", type));
      TestNet net(device());
      net.Feed("X", {std::ssize(x)}, x, type);
      net.Feed("Y_grad", {std::ssize(x)}, Values(x.size(), 2), type);
      ASSERT_OK(net.Run(op));
      ASSERT_OK(net.RunGradientOf(op));
      constexpr double kStep = 1e-5;
      Values values, slopes;
      for (const double at : x) {
        values.push_back(function(at));
        slopes.push_back((function(at + kStep) - function(at - kStep)) / kStep);
      }
      EXPECT_TRUE(AllNear(net.Fetch("Y"), values, 8 * UnitRoundoff(type)));
      EXPECT_TRUE(
          AllNear(net.Fetch("X_grad"), slopes, 8 * UnitRoundoff(type) + 1e-8));
    }
  }
}

TEST_P(ActivationTest, KeepsNanAndSaturates) {
  for (const DataType type : kFloatTypes) {
    TestNet net(device());
    net.Feed("X", {4}, {NAN, -INFINITY, INFINITY, -1024}, type);
    ASSERT_OK(net.Run(Op("Relu", "X", "R") + Op("Sigmoid", "X", "S") +
                      Op("Tanh", "X", "T")));
    EXPECT_TRUE(AllNear(net.Fetch("R"), {NAN, 0, INFINITY, 0}, 0));
    EXPECT_TRUE(AllNear(net.Fetch("S"), {NAN, 0, 1, 0}, 0));
    EXPECT_TRUE(AllNear(net.Fetch("T"), {NAN, -1, 1, -1}, 0));
  }
}

TEST_P(ActivationTest, TakesMemoryThatIsNotAlignedToPacks) {
  Values values(21, -1);
  values[20] = 2;
  ASSERT_OK_AND_ASSIGN(
      Tensor owner,
      Tensor::FromValues(DataType::kFloat32, {21}, values, device()));
  ASSERT_OK_AND_ASSIGN(Tensor view,
                       Tensor::Borrow(owner.mutable_data<float>() + 1,
                                      DataType::kFloat32, {18}, device()));
  TestNet net(device());
  net.workspace().Set("X", std::move(view));
  ASSERT_OK(net.Run(Op("Relu", "X", "X")));
  std::fill_n(values.begin() + 1, 18, 0);
  EXPECT_EQ(*owner.ToValues(), values);
}

// The widths call for teams from one thread to a whole block.
TEST_P(ActivationTest, SoftmaxAndItsGradientAtManyWidths) {
  constexpr int kRows = 7;
  Random random(2);
  for (const DataType type : kFloatTypes) {
    for (const int width : {1, 3, 10, 100, 200, 1000, 2500}) {
      SCOPED_TRACE(StrCat(type, " width ", width));
      const int count = kRows * width;
      const Values x = random.Uniform(count, type);
      const Values dy = random.Uniform(count, type);
      TestNet net(device());
      for (const char* blob : {"X", "L"}) {
        net.Feed(blob, {kRows, width}, x, type);
      }
      for (const char* blob : {"P_grad", "L_grad"}) {
        net.Feed(blob, {kRows, width}, dy, type);
      }
      for (const std::string& op :
           {Op("Softmax", "X", "P"), Op("LogSoftmax", "L", "L")}) {
        ASSERT_OK(net.Run(op));
        ASSERT_OK(net.RunGradientOf(op));
      }
      // Scaled by the width, so that small probabilities count.
      Values p = net.Fetch("P");
      Values dp = net.Fetch("X_grad");
      const Values l = net.Fetch("L");
      Values want_p(count), want_l(count), want_dp(count), want_dl(count);
      for (int begin = 0; begin < count; begin += width) {
        double total = 0, dot = 0, sum = 0;
        for (int i = begin; i < begin + width; ++i) {
          total += std::exp(x[i]);
          dot += p[i] * dy[i];
          sum += dy[i];
        }
        for (int i = begin; i < begin + width; ++i) {
          want_p[i] = std::exp(x[i]) / total * width;
          want_l[i] = std::log(std::exp(x[i]) / total);
          want_dp[i] = (p[i] * dy[i] - p[i] * dot) * width;
          want_dl[i] = dy[i] - std::exp(l[i]) * sum;
          p[i] *= width;
          dp[i] *= width;
        }
      }
      // One rounding to the type, and a random walk of them in the sum.
      const double tolerance =
          2 * UnitRoundoff(type) +
          4 * std::sqrt(width + 4) *
              std::min(UnitRoundoff(type), UnitRoundoff(DataType::kFloat32));
      EXPECT_TRUE(AllNear(p, want_p, tolerance));
      EXPECT_TRUE(AllNear(l, want_l, tolerance));
      EXPECT_TRUE(AllNear(dp, want_dp, tolerance));
      EXPECT_TRUE(AllNear(net.Fetch("L_grad"), want_dl, tolerance));
    }
  }
}

TEST_P(ActivationTest, SoftmaxCoversAllAxesFromAxisOn) {
  TestNet net(device());
  net.Feed("X", {1, 2, 2}, {5, 5, 5, 5});
  ASSERT_OK(
      net.Run(Op("Softmax", "X", "A") + Op("Softmax", "X", "B", "axis=-1")));
  EXPECT_EQ(net.Fetch("A"), Values(4, 0.25));
  EXPECT_EQ(net.Fetch("B"), Values(4, 0.5));
  EXPECT_EQ(net.ShapeOf("A"), Shape({1, 2, 2}));
}

TEST_P(ActivationTest, SoftmaxSurvivesLargeValuesAndKeepsNanToItsRow) {
  TestNet net(device());
  net.Feed("X", {3, 2}, {1000, -1000, -INFINITY, 0, 1, NAN});
  ASSERT_OK(net.Run(Op("Softmax", "X", "P") + Op("LogSoftmax", "X", "L")));
  EXPECT_TRUE(AllNear(net.Fetch("P"), {1, 0, 0, 1, NAN, NAN}, 0));
  EXPECT_TRUE(AllNear(net.Fetch("L"), {0, -2000, -INFINITY, 0, NAN, NAN}, 0));
}

TEST_P(ActivationTest, TakesEmptyTensors) {
  for (const char* type : {"Relu", "Tanh", "Softmax", "LogSoftmax"}) {
    for (const Shape& shape : {Shape{0, 3}, Shape{3, 0}}) {
      TestNet net(device());
      net.Feed("X", shape, {});
      net.Feed("Y_grad", shape, {});
      ASSERT_OK(net.Run(Op(type, "X", "Y")));
      ASSERT_OK(net.RunGradientOf(Op(type, "X", "Y")));
      EXPECT_EQ(net.ShapeOf("X_grad"), shape);
    }
  }
}

TEST_P(ActivationTest, DropoutCopiesInTestMode) {
  TestNet net(device());
  net.Feed("X", {2}, {1, -2}, DataType::kFloat16);
  ASSERT_OK(net.Run(Op("Dropout", "X", "X,mask", "is_test=1 ratio=0.9") +
                    Op("Dropout", "X", "Y", "is_test=1")));
  EXPECT_EQ(net.Fetch("Y"), Values({1, -2}));
  EXPECT_EQ(net.ShapeOf("mask"), Shape({0}));
  EXPECT_ERROR(net.Run(Op("Dropout", "X", "Y", "is_test=0")), "needs the mask");
  EXPECT_ERROR(net.Run(Op("Dropout", "X", "Y,mask", "is_test=0 ratio=1.0")),
               "less than 1");
  EXPECT_ERROR(net.Run(Op("Dropout", "X", "Y")), "'is_test'");
}

TEST_P(ActivationTest, DropoutDropsItsShareInTraining) {
  constexpr int kCount = 4000;
  const std::string op = Op("Dropout", "X", "X,mask", "is_test=0 ratio=0.75");
  const auto mask_of = [&](Device where, const std::string& text) {
    TestNet net(where);
    net.Feed("X", {kCount}, Values(kCount, 3), DataType::kFloat16);
    net.Feed("X_grad", {kCount}, Values(kCount, -1), DataType::kFloat16);
    EXPECT_OK(net.Run(text));
    EXPECT_OK(net.RunGradientOf(text));
    const Values mask = net.Fetch("mask");
    Values y = mask;
    Values dx = mask;
    for (double& value : y) value *= 12;
    for (double& value : dx) value *= -4;
    EXPECT_EQ(net.Fetch("X"), y);
    EXPECT_EQ(net.Fetch("X_grad"), dx);
    // The standard deviation is 27.
    EXPECT_NEAR(std::count(mask.begin(), mask.end(), 1), 0.25 * kCount, 110);
    return mask;
  };
  const Values mask = mask_of(device(), op);
  EXPECT_EQ(mask, mask_of(Device::Cpu(), op));
  EXPECT_NE(mask, mask_of(device(), op + "device_option { random_seed: 1 }"));
}

TEST_P(ActivationTest, RefusesBadInput) {
  TestNet net(device());
  net.Feed("X", {2}, {1, 2});
  net.Feed("Long", {3}, {1, 2, 3});
  net.Feed("Half", {2}, {1, 2}, DataType::kFloat16);
  net.Feed("Int", {2}, {1, 2}, DataType::kInt32);
  EXPECT_ERROR(net.Run(Op("Relu", "Int", "Y")), "the type is int32");
  EXPECT_ERROR(net.Run(Op("Softmax", "X", "Y")), "'axis' is 1");
  EXPECT_ERROR(net.Run(Op("ReluGradient", "X,Long", "Y")), "expected [2]");
  EXPECT_ERROR(net.Run(Op("TanhGradient", "X,Half", "Y")), "one type");
}

TEST_P(ActivationTest, LeakyReluAndClipInPlace) {
  const struct {
    std::string op;
    Values y;
    Values dx;
  } cases[] = {
      {Op("LeakyRelu", "X", "X", "alpha=0.25"), {-1, 0, 0.5, 2}, {1, 4, 4, 4}},
      {Op("LeakyRelu", "X", "X", "alpha=0.0"), {0, 0, 0.5, 2}, {0, 4, 4, 4}},
      {Op("LeakyRelu", "X", "X"), {-0.04, 0, 0.5, 2}, {0.04, 4, 4, 4}},
      // Both 16-bit types round this limit towards the inside.
      {Op("Clip", "X", "X", "min=-1.0001 max=1.0"),
       {-1.0001, 0, 0.5, 1},
       {0, 4, 4, 0}},
      {Op("Clip", "X", "X", "min=0.0"), {0, 0, 0.5, 2}, {0, 0, 4, 4}},
      {Op("Clip", "X", "X"), {-4, 0, 0.5, 2}, {4, 4, 4, 4}}};
  for (const DataType type : kFloatTypes) {
    // Arguments are float32.
    const double tolerance =
        std::max(UnitRoundoff(type), UnitRoundoff(DataType::kFloat32));
    for (const auto& [op, y, dx] : cases) {
      SCOPED_TRACE(StrCat(op, type));
      TestNet net(device());
      net.Feed("X", {4}, {-4, 0, 0.5, 2}, type);
      net.Feed("X_grad", {4}, {4, 4, 4, 4}, type);
      ASSERT_OK(net.Run(op));
      ASSERT_OK(net.RunGradientOf(op));
      EXPECT_TRUE(AllNear(net.Fetch("X"), y, tolerance));
      EXPECT_TRUE(AllNear(net.Fetch("X_grad"), dx, tolerance));
      net.Feed("X", {1}, {NAN}, type);
      ASSERT_OK(net.Run(op));
      EXPECT_TRUE(AllNear(net.Fetch("X"), {NAN}, 0));
    }
  }
}

TEST_P(ActivationTest, LeakyReluAndClipRefuseBadArguments) {
  TestNet net(device());
  net.Feed("X", {1}, {1});
  EXPECT_ERROR(net.Run(Op("Clip", "X", "Y", "min=2.0 max=1.0")), "min <= max");
  EXPECT_ERROR(net.Run(Op("LeakyReluGradient", "X,X", "Y", "alpha=-1.0")),
               "'alpha' is negative");
}

}  // namespace
}  // namespace portafilter
