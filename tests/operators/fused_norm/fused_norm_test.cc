#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "operators/common/arrays.h"
#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

class FusedNormTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(FusedNormTest);

using Blobs = std::map<std::string, Values>;

struct Case {
  Shape shape;  // Samples, positions and channels.
  int group = 0;
  std::string activation = "identity";
  bool has_residual = false;
  bool has_second_term = false;
  double epsilon = 0;
};

// The result and the slope.
std::pair<double, double> Activated(const std::string& name, double z) {
  const double gate = 1 / (1 + std::exp(-z));
  const double cdf = (1 + std::erf(z / std::sqrt(2))) / 2;
  if (name == "relu") return {std::max(z, 0.0), z > 0};
  if (name == "relu6") return {std::clamp(z, 0.0, 6.0), z > 0 && z < 6};
  if (name == "leaky_relu") return {z > 0 ? z : z / 4, z > 0 ? 1 : 0.25};
  if (name == "silu") return {z * gate, gate + z * gate * (1 - gate)};
  if (name == "gelu") {
    return {z * cdf, cdf + z * std::exp(-z * z / 2) / std::sqrt(2 * M_PI)};
  }
  if (name != "hardswish" || z >= 3) return {z, 1};
  return {z <= -3 ? 0 : z * (z + 3) / 6, z <= -3 ? 0 : z / 3 + 0.5};
}

// For each group, the indices of its elements.
std::vector<std::vector<int64_t>> GroupsOf(const Case& c) {
  const int64_t channels = c.shape[2];
  std::vector<std::vector<int64_t>> groups(c.group == 0 ? channels
                                                        : c.shape[0] * c.group);
  for (int64_t i = 0; i < NumElements(c.shape); ++i) {
    const int64_t plane = i / channels / c.shape[1] * channels + i % channels;
    groups[c.group == 0 ? i % channels : plane / (channels / c.group)]
        .push_back(i);
  }
  return groups;
}

Blobs Reference(const Case& c, Blobs in) {
  const Values &x = in["X"], &scale = in["scale"], &bias = in["bias"];
  const Values &residual = in["R"], &dy = in["dY"], &dy2 = in["dY2"];
  const int64_t channels = c.shape[2];
  Values y = x, dz = x, dx = x, dscale(channels), dbias(channels);
  for (const std::vector<int64_t>& group : GroupsOf(c)) {
    const auto count = static_cast<double>(group.size());
    double sum = 0, squares = 0, plain = 0, weighted = 0;
    for (const int64_t i : group) sum += x[i];
    for (const int64_t i : group) squares += std::pow(x[i] - sum / count, 2);
    const double deviation = std::sqrt(squares / count + c.epsilon);
    const auto normal = [&](int64_t i) {
      return (x[i] - sum / count) / deviation;
    };
    for (const int64_t i : group) {
      const int64_t k = i % channels;
      const auto [result, slope] =
          Activated(c.activation, normal(i) * scale[k] + bias[k] +
                                      (c.has_residual ? residual[i] : 0));
      y[i] = result;
      dz[i] = slope * (dy[i] + (c.has_second_term ? dy2[i] : 0));
      dscale[k] += dz[i] * normal(i);
      dbias[k] += dz[i];
      plain += dz[i] * scale[k];
      weighted += dz[i] * scale[k] * normal(i);
    }
    for (const int64_t i : group) {
      dx[i] = (dz[i] * scale[i % channels] -
               (plain + normal(i) * weighted) / count) /
              deviation;
    }
  }
  Blobs out = {{"Y", y}, {"dX", dx}, {"dScale", dscale}, {"dBias", dbias}};
  if (c.has_residual || c.has_second_term) out["dZ"] = dz;
  return out;
}

Blobs Compute(Device device, const Case& c, DataType type, const Blobs& in) {
  TestNet net(device);
  for (const auto& [blob, values] : in) {
    if (blob == "scale" || blob == "bias") {
      net.Feed(blob, {c.shape[2]}, values, AccumulatorType(type));
    } else {
      net.Feed(blob, c.shape, values, type);
    }
  }
  const std::string args =
      StrCat("activation_alpha=0.25 activation=", c.activation,
             " group=", c.group, " epsilon=", std::to_string(c.epsilon));
  const bool has_dz = c.has_residual || c.has_second_term;
  EXPECT_OK(net.Run(
      Op("FusedNorm", c.has_residual ? "X,scale,bias,R" : "X,scale,bias",
         "Y,S,W", args) +
      Op("FusedNormGradient",
         StrCat("X,scale,S,dY", c.has_residual ? ",Y" : "",
                c.has_second_term ? ",dY2" : ""),
         StrCat("dX,dScale,dBias,W2", has_dz ? ",dZ" : ""),
         StrCat(args, " has_residual=", c.has_residual ? 1 : 0))));
  Blobs out;
  for (const char* blob : {"Y", "dX", "dScale", "dBias", "dZ"}) {
    if (has_dz || blob != std::string("dZ")) out[blob] = net.Fetch(blob);
  }
  return out;
}

// Small integers, with a whole mean and a deviation of 2 in every group.
Blobs ExactInputs(const Case& c) {
  Random random(1);
  const auto integers = [&](int64_t count) {
    Values values(count);
    for (double& value : values) {
      value = static_cast<double>(random.Between(-3, 3));
    }
    return values;
  };
  const int64_t size = NumElements(c.shape);
  Blobs in = {{"scale", integers(c.shape[2])}, {"bias", integers(c.shape[2])}};
  for (const char* blob : {"X", "R", "dY", "dY2"}) in[blob] = integers(size);
  Values& x = in["X"];
  for (const std::vector<int64_t>& group : GroupsOf(c)) {
    const auto mean = static_cast<double>(random.Between(-100, 100));
    for (size_t i = 0; i < group.size() / 2; ++i) {
      const double distance = random.OneIn(2) ? 2 : -2;
      x[group[i]] = mean + distance;
      x[group[group.size() - 1 - i]] = mean - distance;
    }
  }
  return in;
}

// Each value, not only the largest, is within its own rounding.
testing::AssertionResult EachNear(const Values& actual, const Values& expected,
                                  double relative, double absolute) {
  for (size_t i = 0; i < expected.size(); ++i) {
    const double allowed = relative * std::abs(expected[i]) + absolute;
    if (std::abs(actual.at(i) - expected[i]) <= allowed) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << actual[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

TEST_P(FusedNormTest, IsExactOnSmallIntegers) {
  // On a GPU, each thread then loops several times.
  const int64_t many = device().is_cpu() ? 50 : 9002;
  const Case cases[] = {
      {{5, many, 64}, 0, "relu"},
      {{3, many / 10 * 2, 392}, 0, "relu", true, true},
      {{3, many, 24}, 24, "leaky_relu", false, true},
      {{4, 50, 320}, 32, "relu6", true},
      {{300, 6, 16}, 1, "identity", true},
      {{2, 1, 2048}, 0, "leaky_relu"},
      {{2, many, 5}, 5, "relu", true, true},
  };
  for (const Case& c : cases) {
    const Blobs in = ExactInputs(c);
    const Blobs expected = Reference(c, in);
    for (const DataType type : kFloatTypes) {
      SCOPED_TRACE(StrCat(ShapeToString(c.shape), " ", type));
      for (const auto& [blob, values] : Compute(device(), c, type, in)) {
        // Only dX has a division by the count.
        const double rounding = blob == "dX" ? UnitRoundoff(type) : 0;
        const double cancelled =
            blob == "dX" ? 1024 * UnitRoundoff(AccumulatorType(type)) : 0;
        EXPECT_TRUE(EachNear(values, expected.at(blob), rounding, cancelled))
            << blob;
      }
    }
  }
}

TEST_P(FusedNormTest, HasEveryActivation) {
  for (const char* activation : {"silu", "gelu", "hardswish"}) {
    for (const DataType type : kFloatTypes) {
      SCOPED_TRACE(StrCat(activation, " ", type));
      const Case c = {.shape = {3, 37, 40},
                      .group = 5,
                      .activation = activation,
                      .epsilon = 0.125};
      Random random(2);
      Blobs in = {{"scale", random.Uniform(40, type)},
                  {"bias", random.Uniform(40, type)},
                  {"X", random.Uniform(NumElements(c.shape), type)},
                  {"dY", random.Uniform(NumElements(c.shape), type)}};
      for (double& scale : in["scale"]) scale *= 4;
      const Blobs expected = Reference(c, in);
      for (const auto& [blob, values] : Compute(device(), c, type, in)) {
        EXPECT_TRUE(EachNear(values, expected.at(blob), UnitRoundoff(type),
                             1024 * UnitRoundoff(AccumulatorType(type))))
            << blob;
      }
    }
  }
}

TEST_P(FusedNormTest, TheGradientMakerGivesTheResidualItsGradient) {
  const Case c = {{2, 6, 8}, 0, "relu", true};
  const Blobs in = ExactInputs(c);
  TestNet net(device());
  for (const char* blob : {"X", "R"}) net.Feed(blob, c.shape, in.at(blob));
  for (const char* blob : {"scale", "bias"}) net.Feed(blob, {8}, in.at(blob));
  net.Feed("Y_grad", c.shape, in.at("dY"));
  const std::string op =
      Op("FusedNorm", "X,scale,bias,R", "Y,S,W", "activation=relu epsilon=0.0");
  ASSERT_OK(net.Run(op));
  ASSERT_OK(net.RunGradientOf(op));
  const Blobs expected = Reference(c, in);
  EXPECT_EQ(net.Fetch("R_grad"), expected.at("dZ"));
  EXPECT_EQ(net.Fetch("scale_grad"), expected.at("dScale"));
  EXPECT_EQ(net.Fetch("bias_grad"), expected.at("dBias"));
  EXPECT_TRUE(AllNear(net.Fetch("X_grad"), expected.at("dX"), 1e-4));
}

// The layers only pass their input on, or their gradient back.
TEST_P(FusedNormTest, TakesItsSumsFromTheConvolutionsBesideIt) {
  constexpr int64_t kChannels = 24;
  Values identity(kChannels * kChannels);
  for (int64_t c = 0; c < kChannels; ++c) identity[c * kChannels + c] = 1;
  for (const auto& [group, of_batch] :
       {std::pair(0, 1), {0, 0}, {3, 0}, {24, 0}}) {
    const Case c = {{3, 150, kChannels}, group, "relu", true, true};
    Random random(group);
    Blobs in;
    TestNet net(device());
    for (const char* blob : {"X", "R", "dY", "dY2", "scale", "bias"}) {
      const Shape shape = std::strlen(blob) > 3 ? Shape{kChannels} : c.shape;
      in[blob] = random.Uniform(NumElements(shape), DataType::kFloat64);
      // The sums of a gradient are not taken about the mean.
      for (double& value : in[blob]) value += blob[0] == 'X' ? 3 : 0;
      net.Feed(blob, shape, in[blob], DataType::kFloat64);
    }
    net.Feed("I", {kChannels, 1, kChannels}, identity, DataType::kFloat64);
    const std::string layer =
        StrCat("kernels=[1] order=NHWC no_bias=1 batch_statistics=", of_batch);
    const std::string norm = StrCat("epsilon=0.0 has_sums=1 group=", group);
    ASSERT_OK(net.Run(Op("FusedConv", "X,I", "T,sums", layer) +
                      Op("FusedNorm", "T,scale,bias,R,sums", "Y,S,W",
                         norm + " activation=relu") +
                      Op("FusedConvGradient", "Y,I,dY,dY2,T", "dI,dZ,dsums",
                         layer + " after=add+slope_relu+correlate") +
                      Op("FusedNormGradient", "T,scale,S,dZ,dsums",
                         "dX,dScale,dBias,W", norm)));
    for (const auto& [blob, wanted] : Reference(c, in)) {
      EXPECT_TRUE(AllNear(net.Fetch(blob), wanted, 1e-10)) << blob << group;
    }
    EXPECT_ERROR(net.Run(Op("FusedNorm", "T,scale,bias,S", "Y,S2,W", norm)),
                 "sums is");
    EXPECT_ERROR(net.Run(Op("FusedNorm", "T,scale,bias", "Y,S2,W", norm)),
                 "has_sums");
    EXPECT_ERROR(net.Run(Op("FusedNormGradient", "T,scale,S,dZ,dsums",
                            "dX,dScale,dBias,W", norm + " activation=relu")),
                 "through the activation");
  }
}

TEST_P(FusedNormTest, UpdatesRunningStatisticsWithTheUnbiasedVariance) {
  TestNet net(device());
  net.Feed("X", {2, 2}, {1, 10, 3, 18});
  net.Feed("p", {2}, {1, 1});
  net.Feed("mean", {2}, {4, 8});
  net.Feed("var", {2}, {12, 16});
  const auto update = [](const char* inputs, const char* args) {
    return Op("UpdateRunningStatistics", inputs, "mean,var", args);
  };
  ASSERT_OK(net.Run(Op("FusedNorm", "X,p,p", "Y,S,W") +
                    update("mean,var,S,X", "momentum=0.75")));
  EXPECT_EQ(net.Fetch("mean"), (Values{3.5, 9.5}));
  EXPECT_EQ(net.Fetch("var"), (Values{9.5, 20}));
  EXPECT_ERROR(net.Run(update("mean,var,S,X", "momentum=2.0")), "0 to 1");
  EXPECT_ERROR(net.Run(update("mean,var,X,X", "")), "statistics");
}

TEST_P(FusedNormTest, NamesWhatItRefuses) {
  TestNet net(device());
  net.Feed("X", {2, 3}, Values(6));
  net.Feed("E", {0, 3}, {});
  net.Feed("p", {3}, Values(3));
  const auto refusal = [&](const char* inputs, const char* args) {
    return std::string(
        net.Run(Op("FusedNorm", inputs, "Y,S,W", args)).message());
  };
  for (const auto& [message, cause] :
       {std::pair(refusal("X,p,p", "group=2"), "does not divide"),
        std::pair(refusal("X,p,p", "activation=tanh"), "no activation 'tanh'"),
        std::pair(refusal("X,p,p,X", "activation=silu"), "after a residual"),
        std::pair(refusal("X,p,p,p", ""), "the residual is"),
        std::pair(refusal("E,p,p", ""), "to take a mean of")}) {
    EXPECT_NE(message.find(cause), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace portafilter
