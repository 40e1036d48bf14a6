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

}  // namespace
}  // namespace portafilter
