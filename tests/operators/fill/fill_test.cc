#include <cmath>
#include <string>
#include <utility>

#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

class FillTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(FillTest);

DataType TypeOfY(TestNet& net) { return (*net.workspace().Get("Y"))->type(); }

TEST_P(FillTest, ConstantFillMakesEveryType) {
  for (const auto& [args, type] :
       {std::pair{"value=3.0", DataType::kFloat32},
        {"value=3", DataType::kInt64},
        {"value=3 dtype=1", DataType::kFloat32},
        {"value=3.0 dtype=2", DataType::kInt32},
        {"value=3 dtype=6", DataType::kUint8},
        {"value=3.0 dtype=12", DataType::kFloat16},
        {"value=3.0 dtype=13", DataType::kFloat64},
        {"value=3.0 dtype=16", DataType::kBFloat16}}) {
    TestNet net(device());
    ASSERT_OK(
        net.Run(Op("ConstantFill", "", "Y", StrCat("shape=[3:7] ", args))));
    EXPECT_EQ(TypeOfY(net), type);
    EXPECT_EQ(net.Fetch("Y"), Values(21, 3)) << args;
  }
}

TEST_P(FillTest, ConstantFillTakesItsShapeFromAnInputOrHasNone) {
  TestNet net(device());
  net.Feed("X", {2, 1}, {5, 6});
  ASSERT_OK(net.Run(Op("ConstantFill", "X", "X", "value=-1.5") +
                    Op("ConstantFill", "", "Scalar") +
                    Op("ConstantFill", "", "Empty", "shape=[2:0]")));
  EXPECT_EQ(net.ShapeOf("X"), Shape({2, 1}));
  EXPECT_EQ(net.Fetch("X"), Values({-1.5, -1.5}));
  EXPECT_EQ(net.ShapeOf("Scalar"), Shape());
  EXPECT_EQ(net.Fetch("Scalar"), Values({0}));
  EXPECT_EQ(net.ShapeOf("Empty"), Shape({2, 0}));
}

TEST_P(FillTest, GivenTensorFillMakesEveryFloatType) {
  for (const auto& [args, type] : {std::pair{"", DataType::kFloat32},
                                   {"dtype=12", DataType::kFloat16},
                                   {"dtype=13", DataType::kFloat64},
                                   {"dtype=16", DataType::kBFloat16}}) {
    TestNet net(device());
    ASSERT_OK(net.Run(
        Op("GivenTensorFill", "", "Y",
           StrCat("shape=[1:3] values=[0.5:-2:3] ", args)) +
        Op("GivenTensorFill", "", "Empty", StrCat("shape=[0] ", args))));
    EXPECT_EQ(TypeOfY(net), type);
    EXPECT_EQ(net.ShapeOf("Y"), Shape({1, 3}));
    EXPECT_EQ(net.Fetch("Y"), Values({0.5, -2, 3}));
  }
}

TEST_P(FillTest, RefusesBadInput) {
  TestNet net(device());
  net.Feed("X", {1}, {1});
  const auto fill = [&](const char* type, const char* args) {
    return net.Run(Op(type, "", "Y", args));
  };
  EXPECT_ERROR(fill("ConstantFill", "shape=[-1]"), "argument 'shape'");
  EXPECT_ERROR(fill("ConstantFill", "dtype=4"), "'dtype' is 4");
  EXPECT_ERROR(fill("ConstantFill", "dtype=6 value=256"), "uint8 cannot hold");
  EXPECT_ERROR(fill("ConstantFill", "dtype=2 value=0.5"), "int32 cannot hold");
  EXPECT_ERROR(fill("ConstantFill", "input_as_shape=1"), "not supported");
  EXPECT_ERROR(net.Run(Op("ConstantFill", "X", "Y", "shape=[1]")), "not both");
  EXPECT_ERROR(fill("GivenTensorFill", "shape=[3] values=[1.0:2]"),
               "has 2 floats, but the shape [3] needs 3");
  EXPECT_ERROR(fill("GivenTensorFill", "values=[1.0] dtype=2"), "'dtype'");
}

TEST_P(FillTest, IntegerFillsKeepEveryBit) {
  TestNet net(device());
  ASSERT_OK(net.Run(
      Op("GivenTensorIntFill", "", "Y", "shape=[2] values=[-7:2147483647]")));
  EXPECT_EQ(TypeOfY(net), DataType::kInt32);
  EXPECT_EQ(net.Fetch("Y"), Values({-7, 2147483647}));
  ASSERT_OK(
      net.Run(Op("GivenTensorInt64Fill", "", "Y", "values=[1099511627777]")));
  EXPECT_EQ(TypeOfY(net), DataType::kInt64);
  EXPECT_EQ(net.Fetch("Y"), Values({1099511627777}));
  EXPECT_ERROR(
      net.Run(Op("GivenTensorIntFill", "", "Y", "values=[2147483648]")),
      "int32 cannot hold");
  EXPECT_ERROR(net.Run(Op("GivenTensorInt64Fill", "", "Y", "values=[1:2]")),
               "has 2 integers");
}

TEST_P(FillTest, RandomFillsHaveTheirDistributions) {
  // The kurtosis tells a uniform distribution (1.8) from a normal one (3).
  const struct {
    const char* type;
    const char* args;
    double mean, variance, kurtosis;
  } cases[] = {{"UniformFill", "", 0.5, 1.0 / 12, 1.8},
               {"UniformFill", "min=-4.0 max=2.0", -1, 3, 1.8},
               {"GaussianFill", "mean=2.0 std=3.0", 2, 9, 3},
               {"XavierFill", "", 0, 1.0 / 500, 1.8},
               {"MSRAFill", "", 0, 2.0 / 2000, 3}};
  for (const char* dtype : {"1", "12", "13", "16"}) {
    for (const auto& test : cases) {
      const std::string op = Op(test.type, "", "Y",
                                StrCat("shape=[200:50:10] dtype=", dtype,
                                       *test.args != 0 ? " " : "", test.args));
      SCOPED_TRACE(op);
      TestNet net(device());
      ASSERT_OK(net.Run(op));
      double moments[3] = {};
      for (const double value : net.Fetch("Y")) {
        const double z = (value - test.mean) / std::sqrt(test.variance);
        moments[0] += z / 1e5;
        moments[1] += z * z / 1e5;
        moments[2] += z * z * z * z / 1e5;
      }
      // Five standard errors of a normal sample.
      EXPECT_NEAR(moments[0], 0, 0.016);
      EXPECT_NEAR(moments[1], 1, 0.023);
      EXPECT_NEAR(moments[2], test.kurtosis, 0.16);
    }
  }
}

Values Draw(Device device, const char* type, const char* blob, int seed) {
  std::string op = Op(type, "", blob, "shape=[4:4]");
  op.insert(op.rfind('}'), StrCat("device_option { random_seed: ", seed, " }"));
  TestNet net(device);
  EXPECT_OK(net.Run(op));
  return net.Fetch(blob);
}

TEST_P(FillTest, RandomValuesFollowFromTheSeedAndTheBlobAlone) {
  for (const char* type :
       {"UniformFill", "GaussianFill", "XavierFill", "MSRAFill"}) {
    const Values values = Draw(device(), type, "A", 1);
    EXPECT_EQ(values, Draw(Device::Cpu(), type, "A", 1));
    EXPECT_NE(values, Draw(device(), type, "A", 2));
    EXPECT_NE(values, Draw(device(), type, "B", 1));
  }
}

TEST_P(FillTest, OperatorsInheritTheNetsSeed) {
  TestNet net(device());
  ASSERT_OK(net.Run(Op("UniformFill", "", "A", "shape=[4:4]") +
                    "device_option { random_seed: 5 }"));
  EXPECT_EQ(net.Fetch("A"), Draw(device(), "UniformFill", "A", 5));
}

TEST_P(FillTest, RandomFillsRefuseBadArguments) {
  TestNet net(device());
  EXPECT_ERROR(net.Run(Op("UniformFill", "", "Y", "min=1.0")), "min < max");
  EXPECT_ERROR(net.Run(Op("GaussianFill", "", "Y", "std=-1.0")), "std >= 0");
  EXPECT_ERROR(net.Run(Op("GaussianFill", "", "Y", "dtype=2")), "'dtype'");
  EXPECT_ERROR(net.Run(Op("XavierFill", "", "Y")), "expected 1 or more");
  EXPECT_ERROR(net.Run(Op("MSRAFill", "", "Y", "shape=[2]")), "2 or more");
}

}  // namespace
}  // namespace portafilter
