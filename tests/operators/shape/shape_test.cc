#include <string>

#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

class ShapeOperatorTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(ShapeOperatorTest);

// The types and widths call for copies in words of every size.
TEST_P(ShapeOperatorTest, ConcatInterleavesRowsAndItsGradientPartsThem) {
  constexpr int kRows = 3;
  Random random(1);
  for (const DataType type :
       {DataType::kUint8, DataType::kFloat16, DataType::kBFloat16,
        DataType::kFloat32, DataType::kFloat64}) {
    for (const Shape& widths : {Shape{1, 2, 4}, {16, 0, 32}, {8, 301, 3}}) {
      TestNet net(device());
      Values parts[3];
      Values whole;
      for (int row = 0; row < kRows; ++row) {
        for (int part = 0; part < 3; ++part) {
          for (int i = 0; i < widths[part]; ++i) {
            whole.push_back(random.Between(0, 255));
            parts[part].push_back(whole.back());
          }
        }
      }
      for (int part = 0; part < 3; ++part) {
        net.Feed(StrCat("X", part), {kRows, widths[part]}, parts[part], type);
      }
      net.Feed("Y_grad", {kRows, std::ssize(whole) / kRows}, whole, type);
      const std::string op = Op("Concat", "X0,X1,X2", "Y,widths");
      ASSERT_OK(net.Run(op));
      ASSERT_OK(net.RunGradientOf(op));
      EXPECT_EQ(net.Fetch("Y"), whole);
      EXPECT_EQ(net.Fetch("widths"), Values(widths.begin(), widths.end()));
      for (int part = 0; part < 3; ++part) {
        EXPECT_EQ(net.Fetch(StrCat("X", part, "_grad")), parts[part]);
      }
    }
  }
}

TEST_P(ShapeOperatorTest, ConcatChoosesItsAxis) {
  struct Case {
    std::string args;
    Shape shape;
    Values values;
  };
  const Values apart = {1, 2, 3, 4, 5, 6, 7, 8};
  const Values by_rows = {1, 2, 5, 6, 3, 4, 7, 8};
  for (const Case& c :
       {Case{"", {1, 4, 1, 2}, apart},
        Case{"order=NHWC", {1, 2, 1, 4}, by_rows},
        Case{"axis=-2", {1, 2, 2, 2}, by_rows},
        Case{"axis=0 add_axis=1", {2, 1, 2, 1, 2}, apart},
        Case{
            "axis=-1 add_axis=1", {1, 2, 1, 2, 2}, {1, 5, 2, 6, 3, 7, 4, 8}}}) {
    SCOPED_TRACE(c.args);
    TestNet net(device());
    net.Feed("A", {1, 2, 1, 2}, {1, 2, 3, 4});
    net.Feed("B", {1, 2, 1, 2}, {5, 6, 7, 8});
    net.Feed("Y_grad", c.shape, c.values);
    const std::string op = Op("Concat", "A,B", "Y,widths", c.args);
    ASSERT_OK(net.Run(op));
    ASSERT_OK(net.RunGradientOf(op));
    EXPECT_EQ(net.ShapeOf("Y"), c.shape);
    EXPECT_EQ(net.Fetch("Y"), c.values);
    EXPECT_EQ(net.ShapeOf("B_grad"), net.ShapeOf("B"));
    EXPECT_EQ(net.Fetch("B_grad"), net.Fetch("B"));
  }
}

TEST_P(ShapeOperatorTest, SplitTakesEqualOrGivenWidths) {
  TestNet net(device());
  net.Feed("X", {1, 4}, {1, 2, 3, 4});
  net.Feed("C_grad", {1, 1}, {5});
  net.Feed("D_grad", {1, 3}, {6, 7, 8});
  const std::string uneven = Op("Split", "X", "C,D", "split=[1:3]");
  ASSERT_OK(net.Run(Op("Split", "X", "A,B") + uneven));
  ASSERT_OK(net.RunGradientOf(uneven));
  EXPECT_EQ(net.Fetch("B"), Values({3, 4}));
  EXPECT_EQ(net.Fetch("D"), Values({2, 3, 4}));
  EXPECT_EQ(net.Fetch("X_grad"), Values({5, 6, 7, 8}));
}

TEST_P(ShapeOperatorTest, ConcatAndSplitTakeAnEmptyBatch) {
  TestNet net(device());
  net.Feed("A", {0, 2}, {});
  net.Feed("B", {0, 3}, {});
  ASSERT_OK(net.Run(Op("Concat", "A,B", "Y,w") + Op("Split", "Y,w", "C,D")));
  EXPECT_EQ(net.ShapeOf("Y"), Shape({0, 5}));
  EXPECT_EQ(net.ShapeOf("D"), Shape({0, 3}));
}

TEST_P(ShapeOperatorTest, ReshapeCopiesAndInfersSizes) {
  struct Case {
    Shape from;
    Shape asked;
    Shape to;
  };
  for (const Case& c :
       {Case{{2, 3, 2}, {0, -1}, {2, 6}},
        Case{{2, 3, 2}, {-1, 0, 1, 4}, {1, 3, 1, 4}}, Case{{}, {1, 1}, {1, 1}},
        Case{{0, 3, 4}, {0, -1}, {0, 12}}, Case{{2, 0, 3}, {-1, 6}, {0, 6}}}) {
    SCOPED_TRACE(ShapeToString(c.from) + ShapeToString(c.asked));
    const Values x = Random(1).Uniform(NumElements(c.from), DataType::kFloat16);
    TestNet net(device());
    net.Feed("X", c.from, x, DataType::kFloat16);
    net.Feed("Y_grad", c.to, x, DataType::kFloat16);
    const std::string op = Op("Reshape", "X", "Y,old",
                              StrCat("shape=[", StrJoin(c.asked, ":"), "]"));
    ASSERT_OK(net.Run(op));
    ASSERT_OK(net.RunGradientOf(op));
    EXPECT_EQ(net.ShapeOf("Y"), c.to);
    EXPECT_EQ(net.Fetch("Y"), x);
    EXPECT_EQ(net.ShapeOf("X_grad"), c.from);
    EXPECT_EQ(net.Fetch("X_grad"), x);
  }
}

TEST_P(ShapeOperatorTest, ReshapeWorksInPlaceFromASecondInput) {
  TestNet net(device());
  net.Feed("X", {4}, {1, 2, 3, 4});
  net.Feed("shape", {2}, {2, -1}, DataType::kInt32);
  ASSERT_OK(net.Run(Op("Reshape", "X,shape", "X,old")));
  EXPECT_EQ(net.ShapeOf("X"), Shape({2, 2}));
  EXPECT_EQ(net.Fetch("X"), Values({1, 2, 3, 4}));
  EXPECT_EQ(net.Fetch("old"), Values({4}));
}

TEST_P(ShapeOperatorTest, RefusesBadInput) {
  TestNet net(device());
  net.Feed("A", {2, 2}, {1, 2, 3, 4});
  net.Feed("B", {1, 2}, {1, 2});
  net.Feed("Int", {2}, {1, 1}, DataType::kInt64);
  const auto run = [&](const char* type, const char* inputs, const char* args) {
    return net.Run(Op(type, inputs, "Y,Z", args));
  };
  EXPECT_ERROR(run("Concat", "A,B", ""), "input 1 has shape [1, 2]");
  EXPECT_ERROR(run("Concat", "A,B", "axis=0 add_axis=1"), "input 1 has shape");
  EXPECT_ERROR(run("Concat", "A,Int", ""), "one type");
  EXPECT_ERROR(run("Concat", "A,A", "axis=2"), "'axis' is 2");
  EXPECT_ERROR(run("Concat", "A,A", "order=NHWC"), "means axis 3");
  EXPECT_ERROR(run("Concat", "A,A", "axis=1 order=NCHW"), "not both");
  EXPECT_ERROR(run("Split", "B", "axis=0"), "no 2 equal parts");
  EXPECT_ERROR(run("Split", "A", "split=[3:-1]"), "add up to 2");
  EXPECT_ERROR(run("Split", "A", "split=[2]"), "expected 2 widths");
  EXPECT_ERROR(run("Split", "A,Int", "split=[1:1]"), "not both");
  EXPECT_ERROR(run("Split", "A", "axis=1 add_axis=1 split=[2:0]"), "must be 1");
  EXPECT_ERROR(run("Reshape", "A", ""), "give the new shape once");
  EXPECT_ERROR(run("Reshape", "A,Int", "shape=[4]"), "give the new shape once");
  EXPECT_ERROR(run("Reshape", "A", "shape=[3:-1]"), "exactly 4 elements");
  EXPECT_ERROR(run("Reshape", "A", "shape=[-1:-1]"), "only one");
  EXPECT_ERROR(run("Reshape", "A", "shape=[4:1:0]"), "no axis 2");
  EXPECT_ERROR(run("Reshape", "A", "shape=[-2:-2]"), "the shape [-2, -2]");
  EXPECT_ERROR(run("Reshape", "A", "shape=[4294967296:4294967296:-1]"),
               "cannot give");
  EXPECT_ERROR(net.RunGradientOf(Op("Concat", "A,A", "Y")), "second output");
  EXPECT_ERROR(net.RunGradientOf(Op("Reshape", "A", "Y", "shape=[4]")),
               "second output");
}

TEST_P(ShapeOperatorTest, ViewsKeepTheElementsAndGradientsRestoreTheShape) {
  const struct {
    const char* type;
    const char* args;
    Shape result;
  } cases[] = {{"Flatten", "", {2, 3}},
               {"Flatten", "axis=0", {1, 6}},
               {"Flatten", "axis=4", {6, 1}},
               {"Flatten", "axis=-2", {2, 3}},
               {"Squeeze", "dims=[3:1:3]", {2, 3}},
               {"ExpandDims", "dims=[5:0]", {1, 2, 1, 3, 1, 1}},
               {"Copy", "", {2, 1, 3, 1}}};
  const Values values = {1, 2, 3, 4, 5, 6};
  for (const auto& [type, args, result] : cases) {
    const std::string op = Op(type, "X", "Y", args);
    SCOPED_TRACE(op);
    TestNet net(device());
    net.Feed("X", {2, 1, 3, 1}, values, DataType::kFloat16);
    net.Feed("Y_grad", result, values, DataType::kFloat16);
    ASSERT_OK(net.Run(op));
    ASSERT_OK(net.RunGradientOf(op));
    EXPECT_EQ(net.ShapeOf("Y"), result);
    EXPECT_EQ(net.Fetch("Y"), values);
    EXPECT_EQ(net.ShapeOf("X_grad"), net.ShapeOf("X"));
    EXPECT_EQ(net.Fetch("X_grad"), values);
  }
}

TEST_P(ShapeOperatorTest, StopGradientPassesOnlyForward) {
  TestNet net(device());
  net.Feed("X", {2}, {1, 2});
  net.Feed("Y_grad", {2}, {3, 4});
  ASSERT_OK(net.Run(Op("StopGradient", "X", "Y")));
  ASSERT_OK(net.RunGradientOf(Op("StopGradient", "X", "Y")));
  EXPECT_EQ(net.Fetch("Y"), Values({1, 2}));
  EXPECT_FALSE(net.workspace().Get("X_grad").ok());
}

TEST_P(ShapeOperatorTest, ViewsRefuseBadInput) {
  TestNet net(device());
  net.Feed("X", {2}, {1, 2});
  net.Feed("One", {1}, {1});
  EXPECT_ERROR(net.Run(Op("Flatten", "X", "Y", "axis=2")), "no such axis");
  EXPECT_ERROR(net.Run(Op("ResizeLike", "X,One", "Y")), "elements differ");
  EXPECT_ERROR(net.Run(Op("Squeeze", "X", "Y", "dims=[0]")), "size 1 in [2]");
  EXPECT_ERROR(net.Run(Op("Squeeze", "X", "Y", "dims=[1]")), "size 1 in [2]");
  EXPECT_ERROR(net.Run(Op("Squeeze", "X", "Y", "dims=[-1]")), "none negative");
  EXPECT_ERROR(net.Run(Op("ExpandDims", "X", "Y", "dims=[2]")), "has rank 2");
}

}  // namespace
}  // namespace portafilter
