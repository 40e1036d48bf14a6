#include <algorithm>
#include <cmath>
#include <string>

#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

class FcTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(FcTest);

// The tolerance is too tight for TF32, or for sums in a 16-bit type.
void CheckFc(Device device, DataType type, int samples, int features,
             int units) {
  SCOPED_TRACE(StrCat(type, " ", samples, "x", features, "x", units));
  Random random(1);
  const Values x = random.Uniform(samples * features, type);
  const Values w = random.Uniform(units * features, type);
  const Values b = random.Uniform(units, type);
  const Values dy = random.Uniform(samples * units, type);
  Values y(dy.size()), dx(x.size()), dw(w.size()), db(b.size());
  for (int s = 0; s < samples; ++s) {
    for (int u = 0; u < units; ++u) {
      const int at = s * units + u;
      y[at] = b[u];
      db[u] += dy[at];
      for (int f = 0; f < features; ++f) {
        y[at] += x[s * features + f] * w[u * features + f];
        dx[s * features + f] += dy[at] * w[u * features + f];
        dw[u * features + f] += dy[at] * x[s * features + f];
      }
    }
  }
  TestNet net(device);
  net.Feed("X", {samples, features}, x, type);
  net.Feed("W", {units, features}, w, type);
  net.Feed("b", {units}, b, type);
  net.Feed("Y_grad", {samples, units}, dy, type);
  const std::string op = Op("FC", "X,W,b", "Y", "enable_tensor_core=0");
  ASSERT_OK(net.Run(op));
  ASSERT_OK(net.RunGradientOf(op));
  const double tolerance =
      UnitRoundoff(type) +
      4 * std::sqrt(std::max({samples, features, units})) *
          std::min(UnitRoundoff(type), UnitRoundoff(DataType::kFloat32));
  EXPECT_TRUE(AllNear(net.Fetch("Y"), y, tolerance));
  EXPECT_TRUE(AllNear(net.Fetch("X_grad"), dx, tolerance));
  EXPECT_TRUE(AllNear(net.Fetch("W_grad"), dw, tolerance));
  EXPECT_TRUE(AllNear(net.Fetch("b_grad"), db, tolerance));
}

TEST_P(FcTest, ValuesAndGradientsMatchTheReference) {
  for (const DataType type : kFloatTypes) {
    CheckFc(device(), type, 1, 1, 1);
    CheckFc(device(), type, 1, 2048, 10);
    CheckFc(device(), type, 32, 128, 64);
    CheckFc(device(), type, 5, 301, 259);
    CheckFc(device(), type, 2100, 7, 3);
  }
}

class GpuFcTest : public GpuTest {};

// cuBLASLt 13 gets the first of these wrong in both 16-bit types.
TEST_F(GpuFcTest, LongSumsLoseNoTerm) {
  for (const DataType type : {DataType::kFloat16, DataType::kBFloat16}) {
    CheckFc(Device::Cuda(), type, 128, 14792, 16);
    CheckFc(Device::Cuda(), type, 14792, 16, 128);
  }
}

TEST_P(FcTest, AnySizeMayBeZero) {
  CheckFc(device(), DataType::kFloat32, 0, 3, 2);
  CheckFc(device(), DataType::kFloat16, 2, 0, 3);
  CheckFc(device(), DataType::kFloat64, 2, 3, 0);
}

TEST_P(FcTest, FlattensAtAxisAndAxisW) {
  TestNet net(device());
  net.Feed("X", {2, 1, 2}, {1, 2, NAN, 4});
  net.Feed("W", {1, 3, 2}, {1, 0, 0, 1, 1, 1});
  net.Feed("b", {3}, {10, 20, 30});
  ASSERT_OK(net.Run(Op("FC", "X,W,b", "Y", "axis=2 axis_w=-1")));
  EXPECT_EQ(net.ShapeOf("Y"), Shape({2, 1, 3}));
  EXPECT_TRUE(AllNear(net.Fetch("Y"), {11, 22, 33, NAN, NAN, NAN}, 0));
}

TEST_P(FcTest, GradientMayLeaveOutTheInputs) {
  TestNet net(device());
  net.Feed("X", {2, 1}, {1, 2});
  net.Feed("W", {1, 1}, {5});
  net.Feed("dY", {2, 1}, {3, 4});
  ASSERT_OK(net.Run(Op("FCGradient", "X,W,dY", "dW,db")));
  EXPECT_EQ(net.Fetch("dW"), Values({11}));
  EXPECT_EQ(net.Fetch("db"), Values({7}));
}

TEST_P(FcTest, RefusesBadInput) {
  TestNet net(device());
  net.Feed("X", {1, 2}, {1, 2});
  net.Feed("W", {2, 1}, {1, 2});
  net.Feed("b", {2}, {1, 2});
  net.Feed("Half", {1}, {1}, DataType::kFloat16);
  EXPECT_ERROR(net.Run(Op("FC", "X,W,b", "Y")), "X has 2 features");
  EXPECT_ERROR(net.Run(Op("FC", "X,X,b", "Y")),
               "the bias has shape [2]; expected [1]");
  EXPECT_ERROR(net.Run(Op("FC", "X,X,Half", "Y")), "one type");
  EXPECT_ERROR(net.Run(Op("FC", "X,b,b", "Y")), "'axis_w' is 1");
  EXPECT_ERROR(net.Run(Op("FC", "X,X", "Y")), "expected 3 inputs");
  EXPECT_ERROR(net.Run(Op("FCGradient", "X,X,X", "dW,db")), "dY has shape");
}

}  // namespace
}  // namespace portafilter
