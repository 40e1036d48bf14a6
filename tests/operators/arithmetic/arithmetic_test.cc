#include <string>
#include <vector>

#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

class ArithmeticTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(ArithmeticTest);

// Small integers, whose sums are exact in float32.
Values Integers(Random& random, const Shape& shape) {
  Values values(NumElements(shape));
  for (double& value : values) value = random.Between(-4, 4);
  return values;
}

// The element of `operand` that element `index` of `result` reads.
int64_t Source(const Shape& operand, const Shape& result, int64_t index) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= operand.size(); ++back) {
    const int64_t size = operand[operand.size() - back];
    source += index % result[result.size() - back] % size * stride;
    index /= result[result.size() - back];
    stride *= size;
  }
  return source;
}

Values RoundedTo(DataType type, const Values& values) {
  return *Tensor::FromValues(type, {std::ssize(values)}, values)->ToValues();
}

void CheckAdd(Device device, DataType type, const Shape& a_shape,
              const Shape& b_shape, const Shape& y_shape) {
  SCOPED_TRACE(StrCat(type, ShapeToString(a_shape), ShapeToString(b_shape)));
  Random random(NumElements(y_shape));
  const Values a = Integers(random, a_shape);
  const Values b = Integers(random, b_shape);
  const Values dy = Integers(random, y_shape);
  Values y(dy.size()), da(a.size()), db(b.size());
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    const int64_t in_a = Source(a_shape, y_shape, i);
    const int64_t in_b = Source(b_shape, y_shape, i);
    y[i] = a[in_a] + b[in_b];
    da[in_a] += dy[i];
    db[in_b] += dy[i];
  }
  TestNet net(device);
  net.Feed("A", a_shape, a, type);
  net.Feed("B", b_shape, b, type);
  net.Feed("Y_grad", y_shape, dy, type);
  ASSERT_OK(net.Run(Op("Add", "A,B", "Y")));
  ASSERT_OK(net.RunGradientOf(Op("Add", "A,B", "Y")));
  EXPECT_EQ(net.ShapeOf("Y"), y_shape);
  EXPECT_EQ(net.ShapeOf("B_grad"), b_shape);
  EXPECT_TRUE(AllNear(net.Fetch("Y"), y, 0));
  EXPECT_TRUE(AllNear(net.Fetch("A_grad"), RoundedTo(type, da), 0));
  EXPECT_TRUE(AllNear(net.Fetch("B_grad"), RoundedTo(type, db), 0));
}

TEST_P(ArithmeticTest, AddBroadcastsRandomShapesAsNumPyDoes) {
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    Shape a, b, y;
    for (int64_t axis = random.Between(0, 5); axis > 0; --axis) {
      y.push_back(random.OneIn(25) ? 0 : random.Between(1, 5));
      const int64_t repeated = random.Between(0, 3);
      a.push_back(repeated == 0 ? 1 : y.back());
      b.push_back(repeated == 1 ? 1 : y.back());
    }
    Shape& shorter = random.OneIn(2) ? a : b;
    while (!shorter.empty() && shorter[0] == 1) shorter.erase(shorter.begin());
    CheckAdd(device(), kFloatTypes[round % 4], a, b, y);
  }
}

// Long enough to be summed in parts, and to stall a 16-bit sum.
TEST_P(ArithmeticTest, AddGradientSumsLongAxes) {
  for (const DataType type : kFloatTypes) {
    CheckAdd(device(), type, {7, 3, 1001}, {3, 1}, {7, 3, 1001});
    CheckAdd(device(), type, {5003, 1}, {37}, {5003, 37});
    CheckAdd(device(), type, {3001, 3}, {3}, {3001, 3});
    CheckAdd(device(), type, {}, {40'001}, {40'001});
  }
}

TEST_P(ArithmeticTest, AddLinesBUpAtAnAxis) {
  const Values along_rows = {11, 12, 23, 24};
  const Values along_columns = {11, 22, 13, 24};
  for (const auto& [args, expected] :
       std::vector<std::pair<std::string, Values>>{
           {"broadcast=1 axis=1", along_rows},
           {"broadcast=1 axis_str=C", along_rows},
           {"broadcast=1 axis_str=C order=NHWC", along_columns},
           {"broadcast=1", along_columns},
           {"axis=1", along_columns}}) {
    SCOPED_TRACE(args);
    TestNet net(device());
    net.Feed("A", {1, 2, 1, 2}, {1, 2, 3, 4});
    net.Feed("B", {2}, {10, 20});
    net.Feed("A_grad", {1, 2, 1, 2}, {1, 2, 3, 4});
    const std::string op = Op("Add", "A,B", "A", args);
    ASSERT_OK(net.Run(op));
    ASSERT_OK(net.RunGradientOf(op));
    EXPECT_EQ(net.Fetch("A"), expected);
    EXPECT_EQ(net.Fetch("B_grad"),
              expected == along_rows ? Values({3, 7}) : Values({4, 6}));
  }
}

TEST_P(ArithmeticTest, SumRoundsOnceHoweverManyInputs) {
  for (const DataType type : kFloatTypes) {
    for (const int ones : {0, 2, 8, 24}) {
      TestNet net(device());
      // From 2048 on, float16 cannot add 1; nor can bfloat16 from 256 on.
      const double large = type == DataType::kBFloat16 ? 256 : 2048;
      net.Feed("X", {11}, Values(11, large), type);
      net.Feed("One", {11}, Values(11, 1), type);
      std::string inputs = "X";
      for (int i = 0; i < ones; ++i) inputs += ",One";
      ASSERT_OK(net.Run(Op("Sum", inputs, "X")));
      EXPECT_EQ(net.Fetch("X"), Values(11, large + ones)) << type << ones;
    }
  }
}

TEST_P(ArithmeticTest, SumMayOverwriteItsLastInput) {
  TestNet net(device());
  net.Feed("A", {2}, {1, NAN});
  net.Feed("B", {2}, {10, 20});
  net.Feed("Empty", {0}, {});
  ASSERT_OK(net.Run(Op("Sum", "A,A,A,A,A,A,A,A,A,B", "B") +
                    Op("Sum", "Empty,Empty", "Y")));
  EXPECT_TRUE(AllNear(net.Fetch("B"), {19, NAN}, 0));
  EXPECT_EQ(net.ShapeOf("Y"), Shape({0}));
}

TEST_P(ArithmeticTest, RefusesBadInputAndKeepsTheOperands) {
  TestNet net(device());
  net.Feed("A", {2, 3}, {1, 2, 3, 4, 5, 6});
  net.Feed("B", {2}, {1, 2});
  net.Feed("C", {3}, {1, 2, 3});
  const auto add = [&](const char* inputs, const char* args) {
    return net.Run(Op("Add", inputs, "Y", args));
  };
  EXPECT_ERROR(add("A,B", ""), "cannot broadcast A [2, 3] with B [2]");
  EXPECT_ERROR(add("A,B", "broadcast=1 axis=1"), "from axis 1 on");
  EXPECT_ERROR(add("A,B", "broadcast=1 axis=9223372036854775807"),
               "must match");
  EXPECT_ERROR(add("C,A", "broadcast=1"), "no more axes");
  EXPECT_ERROR(add("A,B", "broadcast=1 axis=-2"), "'axis' is -2");
  EXPECT_ERROR(add("A,B", "broadcast=1 axis=0 axis_str=N"), "not both");
  EXPECT_ERROR(add("A,B", "broadcast=1 axis_str=CH"), "one letter");
  EXPECT_ERROR(net.Run(Op("Add", "A,C", "C")), "cannot overwrite blob 'C'");
  EXPECT_ERROR(net.Run(Op("Sum", "A,C", "Y")), "input 1 has shape [3]");
  EXPECT_ERROR(net.Run(Op("AddGradient", "C,A,C", "dA,dC")), "dY has shape");
  EXPECT_EQ(net.Fetch("C"), Values({1, 2, 3}));
}

TEST_P(ArithmeticTest, MulAndPReluMatchValuesWorkedByHand) {
  const struct {
    std::string op;
    Shape a_shape;
    Shape b_shape;
    Values b, y, da, db;
  } cases[] = {{Op("Mul", "A,B", "Y"),
                {4},
                {4},
                {2, 3, 4, 5},
                {2, -6, -12, 20},
                {2, 6, 12, 20},
                {1, -4, -9, 16}},
               {Op("Mul", "A,B", "Y", "broadcast=1 axis=0"),
                {2, 2},
                {2},
                {2, 3},
                {2, -4, -9, 12},
                {2, 4, 9, 12},
                {-3, 7}},
               {Op("Mul", "A,B", "Y"),
                {4},
                {2, 1},
                {2, 3},
                {2, -4, -6, 8, 3, -6, -9, 12},
                {17, 22, 27, 32},
                {4, 4}},
               {Op("PRelu", "A,B", "Y"),
                {1, 2, 2},
                {2},
                {2, 3},
                {1, -4, -9, 4},
                {1, 4, 9, 4},
                {-4, -9}},
               {Op("PRelu", "A,B", "Y", "order=NHWC"),
                {1, 2, 2},
                {2},
                {2, 3},
                {1, -6, -6, 4},
                {1, 6, 6, 4},
                {-9, -4}},
               {Op("PRelu", "A,B", "Y"),
                {4},
                {1},
                {-1},
                {1, 2, 3, 4},
                {1, -2, -3, 4},
                {-13}}};
  for (const DataType type : kFloatTypes) {
    for (const auto& test : cases) {
      SCOPED_TRACE(StrCat(test.op, type));
      TestNet net(device());
      net.Feed("A", test.a_shape, {1, -2, -3, 4}, type);
      net.Feed("B", test.b_shape, test.b, type);
      ASSERT_OK(net.Run(test.op));
      ASSERT_EQ(net.Fetch("Y"), test.y);
      Values dy = {1, 2, 3, 4, 5, 6, 7, 8};
      dy.resize(test.y.size());
      net.Feed("Y_grad", net.ShapeOf("Y"), dy, type);
      ASSERT_OK(net.RunGradientOf(test.op));
      EXPECT_EQ(net.Fetch("A_grad"), test.da);
      EXPECT_EQ(net.Fetch("B_grad"), test.db);
    }
  }
}

TEST_P(ArithmeticTest, MulGradientMayOverwriteDyAndRoundsOnlySums) {
  for (const bool swapped : {false, true}) {
    TestNet net(device());
    // Each product overflows float16.
    net.Feed("G", {2}, {512, 512}, DataType::kFloat16);
    net.Feed("A", {2}, {512, -511}, DataType::kFloat16);
    net.Feed("B", {}, {2}, DataType::kFloat16);
    ASSERT_OK(net.Run(swapped ? Op("MulGradient", "G,B,A", "dB,G")
                              : Op("MulGradient", "G,A,B", "G,dB")));
    EXPECT_EQ(net.Fetch("G"), Values({1024, 1024}));
    EXPECT_EQ(net.Fetch("dB"), Values({512}));
  }
}

TEST_P(ArithmeticTest, AnEmptyBatchGivesFactorsAndSlopesZeroGradients) {
  TestNet net(device());
  net.Feed("X", {0, 2}, {});
  net.Feed("B", {2}, {1, 2});
  ASSERT_OK(net.Run(Op("MulGradient", "X,X,B", "dX,dB") +
                    Op("PReluGradient", "X,X,X,B", "dX,dSlope")));
  EXPECT_EQ(net.Fetch("dB"), Values({0, 0}));
  EXPECT_EQ(net.Fetch("dSlope"), Values({0, 0}));
}

TEST_P(ArithmeticTest, ScalesInPlace) {
  for (const DataType type : kFloatTypes) {
    TestNet net(device());
    net.Feed("X", {2}, {2, -4}, type);
    ASSERT_OK(
        net.Run(Op("Scale", "X", "X", "scale=-1.5") + Op("Scale", "X", "Y")));
    EXPECT_EQ(net.Fetch("Y"), Values({-3, 6}));
  }
}

TEST_P(ArithmeticTest, MulAndPReluRefuseBadInput) {
  TestNet net(device());
  net.Feed("X", {2, 1}, {1, 2});
  net.Feed("B", {2}, {1, 2});
  EXPECT_ERROR(net.Run(Op("PRelu", "X,B", "Y")), "there are 2 slopes");
  EXPECT_ERROR(net.Run(Op("PRelu", "B,B", "Y")), "there are 2 slopes");
  EXPECT_ERROR(net.RunGradientOf(Op("PRelu", "X,B", "X")), "overwrites");
  EXPECT_ERROR(net.RunGradientOf(Op("Mul", "X,B", "B")), "overwrites");
}

}  // namespace
}  // namespace portafilter
