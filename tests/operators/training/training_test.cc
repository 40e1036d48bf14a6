#include <cmath>
#include <set>
#include <string>

#include "operators/training/gradient_net.h"
#include "proto/net.pb.h"
#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"
#include "tools/gradcheck/checker.h"

namespace portafilter {
namespace {

class TrainingTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(TrainingTest);

TEST_P(TrainingTest, WeightedLossAndItsGradientAtManyWidths) {
  constexpr int kRows = 3;
  const Values weights = {1, 0, 3};
  Random random(1);
  for (const DataType type : kFloatTypes) {
    for (const int width : {1, 10, 1000}) {
      SCOPED_TRACE(StrCat(type, " width ", width));
      const Values x = random.Uniform(kRows * width, type);
      const Values labels = {0, std::floor(width / 2.0), width - 1.0};
      Values p = x, dx = x;
      double loss = 0;
      for (int row = 0; row < kRows; ++row) {
        double total = 0;
        for (int i = 0; i < width; ++i) total += std::exp(x[row * width + i]);
        for (int i = 0; i < width; ++i) {
          const int at = row * width + i;
          const double target = i == labels[row] ? 1 : 0;
          p[at] = std::exp(x[at]) / total;
          loss -= 2 * target * std::log(p[at]) * weights[row] / 4;
          dx[at] = 0.5 * 2 * (p[at] - target) * weights[row] / 4;
        }
      }
      TestNet net(device());
      net.Feed("X", {kRows, width}, x, type);
      net.Feed("L", {kRows}, labels, DataType::kInt32);
      net.Feed("W", {kRows}, weights, type);
      net.Feed("dE", {}, {0.5}, type);
      ASSERT_OK(net.Run(
          Op("SoftmaxWithLoss", "X,L,W", "P,E", "scale=2.0") +
          Op("SoftmaxWithLossGradient", "X,L,W,P,dE", "dX", "scale=2.0")));
      const double tolerance = 4 * UnitRoundoff(type);
      EXPECT_EQ(net.ShapeOf("E"), Shape());
      EXPECT_TRUE(AllNear(net.Fetch("E"), {loss}, tolerance));
      EXPECT_TRUE(AllNear(net.Fetch("P"), p, tolerance));
      EXPECT_TRUE(AllNear(net.Fetch("dX"), dx, tolerance));
    }
  }
}

TEST_P(TrainingTest, LossSurvivesUnderflowAndEmptyBatches) {
  TestNet net(device());
  net.Feed("X", {2, 2}, {1000, -1000, 1000, -1000});
  net.Feed("L", {2, 1}, {1, 0}, DataType::kInt32);
  net.Feed("W", {2}, {0, 0});
  ASSERT_OK(net.Run(Op("SoftmaxWithLoss", "X,L", "P,E") +
                    Op("SoftmaxWithLoss", "X,L,W", "P,Weightless")));
  EXPECT_EQ(net.Fetch("E"), Values{1000});
  EXPECT_EQ(net.Fetch("Weightless"), Values{0});
  net.Feed("X", {0, 2}, {});
  net.Feed("L", {0}, {}, DataType::kInt32);
  ASSERT_OK(net.Run(Op("SoftmaxWithLoss", "X,L", "P,E")));
  EXPECT_EQ(net.Fetch("E"), Values{0});
}

TEST_P(TrainingTest, RefusesLabelsOutOfRange) {
  TestNet net(device());
  net.Feed("X", {2, 2}, {1, 2, 3, 4});
  net.Feed("dE", {}, {1});
  for (const int label : {-1, 2, 2147483647}) {
    net.Feed("L", {2}, {0, 1.0 * label}, DataType::kInt32);
    const std::string message = StrCat("the label of row 1 is ", label);
    EXPECT_ERROR(net.Run(Op("SoftmaxWithLoss", "X,L", "P,E")), message);
    EXPECT_ERROR(net.Run(Op("SoftmaxWithLossGradient", "X,L,X,dE", "dX")),
                 message);
  }
}

TEST_P(TrainingTest, GradientsAgreeWithFiniteDifferences) {
  const std::string text = Op("WeightedSum", "A,u,B,v,A,v", "X") +
                           Op("SoftmaxWithLoss", "X,L,W", "P,E", "scale=1.5") +
                           Op("SoftmaxWithLoss", "A,L", "Q,F") +
                           Op("SoftmaxWithLoss", "B,L", "R,unused") +
                           "external_output: ['P', 'E', 'F', 'R']";
  TestNet net(device());
  Random random(2);
  for (const char* blob : {"A", "B"}) {
    net.Feed(blob, {3, 2, 2}, random.Uniform(12, DataType::kFloat32));
  }
  net.Feed("u", {1}, {2});
  net.Feed("v", {}, {-0.5});
  net.Feed("L", {3}, {3, 0, 1}, DataType::kInt32);
  net.Feed("W", {3}, {1, 2, 0.5});
  std::set<std::string> passed;
  const auto note = [&](const BlobCheck& check) {
    if (check.verdict == BlobCheck::kPassed) passed.insert(check.blob);
  };
  EXPECT_OK(CheckGradients(BuiltinRegistry(), ParseNet(text), net.workspace(),
                           {.device = device(), .report = note}));
  EXPECT_EQ(passed, std::set<std::string>({"A", "B"}));
}

TEST_P(TrainingTest, TheGradientOfAnUnusedOutputIsZero) {
  ASSERT_OK_AND_ASSIGN(
      const GradientNet built,
      BuildGradientNet(BuiltinRegistry(),
                       ParseNet(Op("Split", "X", "A,B,C", "split=[1:2:1]") +
                                Op("Scale", "B", "Y", "scale=3.0")),
                       "Y", {"X"}));
  for (const DataType type : kFloatTypes) {
    TestNet net(device());
    net.Feed("X", {1, 4}, {NAN, 1, 2, INFINITY}, type);
    ASSERT_OK(net.Run(built.net.DebugString()));
    EXPECT_EQ(net.Fetch(built.gradients.at("X")), Values({0, 3, 3, 0}));
  }
}

TEST(GradientNetTest, RefusesALossThatOnlyAnUndifferentiatedOutputReaches) {
  const NetDef net =
      ParseNet(Op("LRN", "X", "Y,scale", "size=3 alpha=1.0 beta=1.0"));
  EXPECT_ERROR(BuildGradientNet(BuiltinRegistry(), net, "scale", {"X"}),
               "an output which nothing uses");
}

// In bfloat16, 256 + 1 rounds to 256, so a 16-bit subtotal would lose the ones.
TEST_P(TrainingTest, LongWeightedSumInPlaceRoundsOnce) {
  for (const DataType type : kFloatTypes) {
    TestNet net(device());
    net.Feed("X", {2}, {128, 1}, type);
    net.Feed("Z", {2}, {2, -4}, type);
    net.Feed("two", {1}, {2}, type);
    net.Feed("half", {}, {0.5}, SizeOf(type) == 2 ? DataType::kFloat32 : type);
    std::string inputs = "X,two";
    for (int i = 0; i < 8; ++i) inputs += ",Z,half";
    ASSERT_OK(net.Run(Op("WeightedSum", inputs, "X")));
    EXPECT_EQ(net.Fetch("X"), Values({264, -14}));
  }
}

TEST_P(TrainingTest, MomentumStepsInPlace) {
  for (const DataType type : kFloatTypes) {
    for (const int nesterov : {0, 1}) {
      TestNet net(device());
      net.Feed("g", {2}, {4, -8}, type);
      net.Feed("m", {2}, {2, 2}, type);
      net.Feed("lr", {1}, {0.25}, type);
      net.Feed("p", {2}, {10, 20}, type);
      ASSERT_OK(net.Run(Op("MomentumSGDUpdate", "g,m,lr,p", "g,m,p",
                           StrCat("momentum=0.5 nesterov=", nesterov))));
      const double step = nesterov == 1 ? -2.5 : -1;
      EXPECT_EQ(net.Fetch("m"), Values({2, -1}));
      EXPECT_EQ(net.Fetch("g"), Values({2, step}));
      EXPECT_EQ(net.Fetch("p"), Values({8, 20 - step}));
    }
  }
}

TEST_P(TrainingTest, RefusesBadInput) {
  TestNet net(device());
  net.Feed("X", {1, 2}, {1, 2});
  net.Feed("w", {1}, {1});
  net.Feed("L", {1}, {0}, DataType::kInt32);
  net.Feed("Long", {2}, {0, 0}, DataType::kInt32);
  const auto loss = [&](const char* inputs) {
    return net.Run(Op("SoftmaxWithLoss", inputs, "P,E"));
  };
  EXPECT_ERROR(loss("X,w"), "expected int32");
  EXPECT_ERROR(loss("X,Long"), "labels has shape [2]");
  EXPECT_ERROR(loss("X,L,X"), "weights has shape [1, 2]");
  EXPECT_ERROR(loss("w,L"), "rank 2 or more");
  EXPECT_ERROR(net.Run(Op("SoftmaxWithLoss", "X,L", "P,E", "axis=2")),
               "'axis' is 2");
  EXPECT_ERROR(net.Run(Op("SoftmaxWithLossGradient", "X,L,w,w", "Y")),
               "softmax has shape [1]");
  EXPECT_ERROR(net.Run(Op("WeightedSum", "X,w,X", "Y")), "pairs");
  EXPECT_ERROR(net.Run(Op("WeightedSum", "X,X", "Y")), "one element");
  EXPECT_ERROR(net.Run(Op("WeightedSum", "X,w,w,w", "Y")), "X1 has shape [1]");
  EXPECT_ERROR(net.Run(Op("MomentumSGDUpdate", "X,w,w,X", "a,b,c")),
               "moment has shape [1]");
  EXPECT_ERROR(net.Run(Op("MomentumSGDUpdate", "X,X,L,X", "a,b,c")),
               "lr is int32");
}

}  // namespace
}  // namespace portafilter
