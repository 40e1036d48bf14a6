#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>

#include "proto/net.pb.h"
#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"
#include "tools/gradcheck/checker.h"

namespace portafilter {
namespace {

class NormalizationTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(NormalizationTest);

constexpr int kChannels = 5;

std::string Training(const std::string& args = "") {
  return Op("SpatialBN", "X,s,b,m,v", "Y,m,v,bm,bi", "is_test=0" + args);
}

// Values for every blob of one training step, worked out in double.
std::map<std::string, Values> ReferenceStep(std::map<std::string, Values> blobs,
                                            int channels, int inner) {
  const Values x = blobs["X"], dy = blobs["Y_grad"];
  Values y = x, dx = x;
  const double count = static_cast<double>(x.size()) / channels;
  for (int c = 0; c < channels; ++c) {
    std::vector<size_t> members;
    for (size_t i = 0; i < x.size(); ++i) {
      if (static_cast<int>(i) / inner % channels == c) members.push_back(i);
    }
    double mean = 0, variance = 0, db = 0, ds = 0;
    for (const size_t i : members) mean += x[i] / count;
    for (const size_t i : members) variance += std::pow(x[i] - mean, 2) / count;
    const double deviation = std::sqrt(variance + 0.125);
    for (const size_t i : members) {
      db += dy[i];
      ds += dy[i] * (x[i] - mean) / deviation;
    }
    for (const size_t i : members) {
      const double normal = (x[i] - mean) / deviation;
      y[i] = normal * blobs["s"][c] + blobs["b"][c];
      dx[i] = (dy[i] - (db + normal * ds) / count) * blobs["s"][c] / deviation;
    }
    blobs["m"][c] = 0.75 * blobs["m"][c] + 0.25 * mean;
    blobs["v"][c] =
        0.75 * blobs["v"][c] + 0.25 * variance * count / (count - 1);
    blobs["bm"].push_back(mean);
    blobs["bi"].push_back(1 / deviation);
    blobs["s_grad"].push_back(ds);
    blobs["b_grad"].push_back(db);
  }
  blobs["Y"] = y;
  blobs["X_grad"] = dx;
  return blobs;
}

void CheckTrainingStep(Device device, const Shape& shape, bool channels_last,
                       DataType type, DataType parameter_type) {
  SCOPED_TRACE(StrCat(ShapeToString(shape), " ", type, " ", parameter_type));
  const int channels = channels_last ? shape.back() : shape[1];
  Random random(1);
  TestNet net(device);
  std::map<std::string, Values> blobs;
  for (const char* blob : {"X", "Y_grad"}) {
    blobs[blob] = random.Uniform(NumElements(shape), type);
    net.Feed(blob, shape, blobs[blob], type);
  }
  for (const char* blob : {"s", "b", "m", "v"}) {
    blobs[blob] = random.Uniform(channels, parameter_type);
    net.Feed(blob, {channels}, blobs[blob], parameter_type);
  }
  const std::string op = Training(StrCat(" epsilon=0.125 momentum=0.75 order=",
                                         channels_last ? "NHWC" : "NCHW"));
  ASSERT_OK(net.Run(op));
  ASSERT_OK(net.RunGradientOf(op));
  const int inner =
      channels_last ? 1 : NumElements(shape) / shape[0] / channels;
  // A random walk of roundings in sums of a thousand terms.
  const double sums =
      64 * std::min(UnitRoundoff(type), UnitRoundoff(DataType::kFloat32));
  for (const auto& [blob, expected] : ReferenceStep(blobs, channels, inner)) {
    const DataType stored =
        std::ssize(expected) > channels ? type : parameter_type;
    EXPECT_TRUE(AllNear(net.Fetch(blob), expected, UnitRoundoff(stored) + sums))
        << blob;
  }
}

TEST_P(NormalizationTest, TrainingStepInEveryOrderAndType) {
  for (const DataType type : kFloatTypes) {
    const DataType wide = SizeOf(type) == 2 ? DataType::kFloat32 : type;
    for (const DataType parameters : std::set{type, wide}) {
      CheckTrainingStep(device(), {7, kChannels}, false, type, parameters);
      // Three parts, of which the last is short.
      CheckTrainingStep(device(), {3, kChannels, 27, 29}, false, type,
                        parameters);
      CheckTrainingStep(device(), {3, 9, 3, 29, kChannels}, true, type,
                        parameters);
      // Whole packs of channels.
      CheckTrainingStep(device(), {3, 7, 29, 24}, true, type, parameters);
      CheckTrainingStep(device(), {3, 8}, true, type, parameters);
    }
  }
}

// E[x^2] - E[x]^2 keeps no digit of this variance in float32.
TEST_P(NormalizationTest, VarianceSurvivesALargeMean) {
  constexpr int kCount = 5000;
  Values x(kCount), y(kCount);
  for (int i = 0; i < kCount; ++i) {
    x[i] = 1e7 + i % 2;
    y[i] = i % 2 == 0 ? -1 : 1;
  }
  TestNet net(device());
  net.Feed("X", {kCount, 1}, x);
  for (const char* blob : {"b", "m", "v"}) net.Feed(blob, {1}, {0});
  net.Feed("s", {1}, {1});
  ASSERT_OK(net.Run(Training(" epsilon=0.000000001")));
  EXPECT_TRUE(AllNear(net.Fetch("bi"), {2}, 1e-6));
  EXPECT_TRUE(AllNear(net.Fetch("Y"), y, 1e-6));
}

TEST_P(NormalizationTest, TestModeAndAffineChannelInPlace) {
  for (const DataType type : kFloatTypes) {
    TestNet net(device());
    for (const char* blob : {"X", "A"}) {
      net.Feed(blob, {1, 2, 2}, {1, 2, 3, 4}, type);
    }
    net.Feed("s", {2}, {2, -1}, type);
    net.Feed("b", {2}, {1, 0}, type);
    net.Feed("m", {2}, {1, 2}, type);
    net.Feed("v", {2}, {3, 15}, type);
    ASSERT_OK(
        net.Run(Op("SpatialBN", "X,s,b,m,v", "X", "is_test=1 epsilon=1.0") +
                Op("AffineChannel", "A,s,b", "A", "order=NHWC")));
    EXPECT_EQ(net.Fetch("X"), Values({1, 2, -0.25, -0.5}));
    EXPECT_EQ(net.Fetch("A"), Values({3, -2, 7, -4}));
  }
}

TEST_P(NormalizationTest, TrainsOnOneValueAndOnNone) {
  TestNet net(device());
  for (const char* blob : {"s", "b", "m", "v"}) net.Feed(blob, {1}, {4});
  for (const char* blob : {"X", "Y_grad"}) net.Feed(blob, {0, 1}, {});
  ASSERT_OK(net.Run(Training()));
  ASSERT_OK(net.RunGradientOf(Training()));
  EXPECT_EQ(net.Fetch("m"), Values{4});
  EXPECT_EQ(net.Fetch("v"), Values{4});
  EXPECT_EQ(net.Fetch("s_grad"), Values{0});
  net.Feed("X", {1, 1}, {8});
  ASSERT_OK(net.Run(Training(" momentum=0.5")));
  EXPECT_EQ(net.Fetch("Y"), Values{4});
  EXPECT_EQ(net.Fetch("m"), Values{6});
  EXPECT_EQ(net.Fetch("v"), Values{2});
}

TEST_P(NormalizationTest, LrnStopsAtTheFirstAndLastChannel) {
  for (const DataType type : kFloatTypes) {
    TestNet net(device());
    net.Feed("X", {1, 3, 2}, {1, 0, 2, 1, 3, 0}, type);
    net.Feed("Y_grad", {1, 3, 2}, {1, 0, 0, 0, 0, 0}, type);
    const std::string args = "size=3 alpha=3.0 beta=1.0 bias=2.0";
    ASSERT_OK(net.Run(Op("LRN", "X", "Y,S", args) +
                      Op("LRN", "X", "Z,T", args + " order=NHWC")));
    ASSERT_OK(net.RunGradientOf(Op("LRN", "X", "Y,S", args)));
    EXPECT_EQ(net.Fetch("S"), Values({7, 3, 16, 3, 15, 3}));
    EXPECT_EQ(net.Fetch("T"), Values({3, 3, 7, 7, 11, 11}));
    const double tolerance = 4 * UnitRoundoff(type);
    EXPECT_TRUE(
        AllNear(net.Fetch("Y"), {1. / 7, 0, 0.125, 1. / 3, 0.2, 0}, tolerance));
    EXPECT_TRUE(AllNear(net.Fetch("X_grad"), {5. / 49, 0, -4. / 49, 0, 0, 0},
                        tolerance));
  }
}

TEST_P(NormalizationTest, GradientsAgreeWithFiniteDifferences) {
  for (const std::string order : {" order=NCHW", " order=NHWC"}) {
    const std::string text =
        Op("SpatialBN", "X,s,b,m,v", "T", "is_test=1" + order) +
        Training(order) +
        Op("AffineChannel", "X,s,b", "A", "is_learnable=1" + order) +
        Op("AffineChannel", "X,m2,v2", "F", "is_learnable=0" + order) +
        Op("LRN", "X", "L", "size=3 alpha=0.9 beta=0.75" + order) +
        Op("Sum", "T,Y,A,F,L", "Z") + "external_output: 'Z'";
    TestNet net(device());
    Random random(2);
    net.Feed("X", {2, 4, 3, 4}, random.Uniform(96, DataType::kFloat32));
    for (const char* blob : {"s", "b", "m", "m2", "v2"}) {
      net.Feed(blob, {4}, random.Uniform(4, DataType::kFloat32));
    }
    net.Feed("v", {4}, {0.5, 1, 2, 3});
    std::set<std::string> passed;
    const auto note = [&](const BlobCheck& check) {
      if (check.verdict == BlobCheck::kPassed) passed.insert(check.blob);
    };
    EXPECT_OK(CheckGradients(BuiltinRegistry(), ParseNet(text), net.workspace(),
                             {.device = device(), .report = note}));
    EXPECT_EQ(passed, std::set<std::string>({"X", "b", "s"}));
  }
}

TEST_P(NormalizationTest, RefusesBadInput) {
  TestNet net(device());
  net.Feed("X", {1, 2}, {1, 2});
  net.Feed("s", {2}, {1, 2});
  net.Feed("Long", {3}, {1, 2, 3});
  net.Feed("Half", {2}, {1, 2}, DataType::kFloat16);
  const auto norm = [&](const char* inputs, const char* args) {
    return net.Run(Op("SpatialBN", inputs, "Y", args));
  };
  EXPECT_ERROR(norm("X,s,s,s,s", ""), "'is_test'");
  EXPECT_ERROR(norm("X,s,s,s,s", "is_test=0"), "training has 5");
  EXPECT_ERROR(norm("X,s,s,s,s", "is_test=1 epsilon=0.0"), "'epsilon' is 0");
  EXPECT_ERROR(norm("X,s,s,s,s", "is_test=1 momentum=2.0"), "'momentum' is 2");
  EXPECT_ERROR(norm("X,s,s,s,Long", "is_test=1"), "var has shape [3]");
  EXPECT_ERROR(norm("X,s,s,Half,s", "is_test=1"), "mean is float16");
  EXPECT_ERROR(norm("s,s,s,s,s", "is_test=1"), "a channel axis");
  EXPECT_ERROR(net.Run(Op("SpatialBNGradient", "X,s,Long,s,s", "a,b,c")),
               "dY has shape [3]");
  EXPECT_ERROR(net.Run(Op("AffineChannelGradient", "X,s", "a,b,c")),
               "'is_learnable'");
  EXPECT_ERROR(net.Run(Op("LRN", "X", "Y", "size=2 alpha=1.0 beta=1.0")),
               "positive odd");
}

}  // namespace
}  // namespace portafilter
