#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

class LayoutTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(LayoutTest);

// 0, 1, 2... Every type holds them exactly, up to 255.
Values Counting(const Shape& shape) {
  Values values(NumElements(shape));
  std::iota(values.begin(), values.end(), 0);
  return values;
}

// Expects `op` to turn Counting(shape) into `moved`, and its gradient to turn
// that back.
void ExpectMoves(Device device, const std::string& op, const Shape& shape,
                 const Shape& moved_shape, const Values& moved) {
  for (const DataType type :
       {DataType::kUint8, DataType::kFloat16, DataType::kBFloat16,
        DataType::kFloat32, DataType::kFloat64}) {
    SCOPED_TRACE(StrCat(op, type));
    TestNet net(device);
    net.Feed("X", shape, Counting(shape), type);
    net.Feed("Y_grad", moved_shape, moved, type);
    ASSERT_OK(net.Run(op));
    ASSERT_OK(net.RunGradientOf(op));
    EXPECT_EQ(net.ShapeOf("Y"), moved_shape);
    EXPECT_EQ(net.Fetch("Y"), moved);
    EXPECT_EQ(net.ShapeOf("X_grad"), shape);
    EXPECT_EQ(net.Fetch("X_grad"), Counting(shape));
  }
}

TEST_P(LayoutTest, TransposesInEveryOrder) {
  for (const Shape& shape : {Shape{2, 3, 5, 8}, {4, 1, 3, 2}, {2, 0, 1, 3}}) {
    std::vector<int> axes = {0, 1, 2, 3};
    do {
      Shape result(4);
      for (int i = 0; i < 4; ++i) result[i] = shape[axes[i]];
      Values expected(NumElements(shape));
      for (int from = 0; from < std::ssize(expected); ++from) {
        const int64_t at[] = {from / shape[3] / shape[2] / shape[1],
                              from / shape[3] / shape[2] % shape[1],
                              from / shape[3] % shape[2], from % shape[3]};
        int64_t to = 0;
        for (const int axis : axes) to = to * shape[axis] + at[axis];
        expected[to] = from;
      }
      ExpectMoves(device(),
                  Op("Transpose", "X", "Y",
                     StrCat("axes=[", axes[0], ":", axes[1], ":", axes[2], ":",
                            axes[3], "]")),
                  shape, result, expected);
    } while (std::next_permutation(axes.begin(), axes.end()));
  }
  ExpectMoves(device(), Op("Transpose", "X", "Y"), {2, 3}, {3, 2},
              {0, 3, 1, 4, 2, 5});
  ExpectMoves(device(), Op("Transpose", "X", "Y"), {}, {}, {0});
}

// Sizes that are whole tiles, for one or both of the element sizes.
TEST_P(LayoutTest, MovesTheChannelAxisInTiles) {
  Random random(1);
  for (const DataType type : {DataType::kFloat16, DataType::kFloat32}) {
    for (const int64_t channels : {3, 8, 12, 16, 24, 64}) {
      const Shape shape = {2, channels, 6, 4};
      const Values x = random.Uniform(NumElements(shape), type);
      Values moved(x.size());
      for (int64_t i = 0; i < std::ssize(x); ++i) {
        moved[(i / 24 / channels * 24 + i % 24) * channels +
              i / 24 % channels] = x[i];
      }
      TestNet net(device());
      net.Feed("X", shape, x, type);
      ASSERT_OK(net.Run(Op("NCHW2NHWC", "X", "Y") + Op("NHWC2NCHW", "Y", "Z")));
      EXPECT_EQ(net.Fetch("Y"), moved) << type << " " << channels;
      EXPECT_EQ(net.Fetch("Z"), x) << type << " " << channels;
    }
  }
}

TEST_P(LayoutTest, CastsBetweenFloatTypes) {
  const std::pair<const char*, DataType> targets[] = {
      {"to=1", DataType::kFloat32},      {"to=FLOAT16", DataType::kFloat16},
      {"to=f16", DataType::kFloat16},    {"to=float32", DataType::kFloat32},
      {"to=double", DataType::kFloat64}, {"to=16", DataType::kBFloat16}};
  for (const DataType from : kFloatTypes) {
    const Values x = Random(1).Uniform(21, from);
    for (const auto& [args, to] : targets) {
      TestNet net(device());
      net.Feed("X", {3, 7}, x, from);
      net.Feed("Y_grad", {3, 7}, x, to);
      ASSERT_OK(net.Run(Op("Cast", "X", "Y", args)));
      ASSERT_OK(net.RunGradientOf(Op("Cast", "X", "Y", args)));
      EXPECT_EQ(net.workspace().GetOrCreate("Y").type(), to);
      EXPECT_EQ(net.Fetch("Y"), net.Fetch("Y_grad"));
      EXPECT_EQ(net.workspace().GetOrCreate("X_grad").type(), from);
      EXPECT_EQ(net.Fetch("X_grad"), net.Fetch("Y"));
      EXPECT_ERROR(net.Run(Op("Cast", "X", "Y", "to=4")), "'to' is '4'");
    }
  }
}

TEST_P(LayoutTest, MovesTheChannelAxis) {
  ExpectMoves(device(), Op("NCHW2NHWC", "X", "Y"), {2, 2, 1, 3}, {2, 1, 3, 2},
              {0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11});
  ExpectMoves(device(), Op("NHWC2NCHW", "X", "Y"), {1, 3, 2}, {1, 2, 3},
              {0, 2, 4, 1, 3, 5});
}

TEST_P(LayoutTest, ShufflesChannels) {
  ExpectMoves(device(), Op("ChannelShuffle", "X", "Y", "group=2 kernel=1"),
              {1, 6, 1, 2}, {1, 6, 1, 2},
              {0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11});
  ExpectMoves(device(), Op("ChannelShuffle", "X", "Y", "group=2 order=NHWC"),
              {1, 1, 2, 6}, {1, 1, 2, 6},
              {0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11});
}

TEST_P(LayoutTest, ResizesInBothOrders) {
  const std::string scales = "height_scale=1.5 width_scale=0.5";
  for (const DataType type : kFloatTypes) {
    TestNet net(device());
    // Reads rows 0, 0 and 1, and columns 0 and 2.
    const std::string nchw = Op("ResizeNearest", "X", "Y", scales);
    net.Feed("X", {2, 1, 2, 4}, Counting({16}), type);
    net.Feed("Y_grad", {2, 1, 3, 2}, Counting({12}), type);
    ASSERT_OK(net.Run(nchw));
    ASSERT_OK(net.RunGradientOf(nchw));
    EXPECT_EQ(net.Fetch("Y"), Values({0, 2, 0, 2, 4, 6, 8, 10, 8, 10, 12, 14}));
    EXPECT_EQ(net.Fetch("X_grad"),
              Values({2, 0, 4, 0, 4, 0, 5, 0, 14, 0, 16, 0, 10, 0, 11, 0}));

    const std::string nhwc =
        Op("ResizeNearest", "X", "Y", scales + " order=NHWC");
    net.Feed("X", {1, 2, 4, 2}, Counting({16}), type);
    net.Feed("Y_grad", {1, 3, 2, 2}, Counting({12}), type);
    ASSERT_OK(net.Run(nhwc));
    ASSERT_OK(net.RunGradientOf(nhwc));
    EXPECT_EQ(net.Fetch("Y"), Values({0, 1, 4, 5, 0, 1, 4, 5, 8, 9, 12, 13}));
    EXPECT_EQ(net.Fetch("X_grad"),
              Values({4, 6, 0, 0, 8, 10, 0, 0, 8, 9, 0, 0, 10, 11, 0, 0}));
  }
}

TEST_P(LayoutTest, ResizeGradientCountsEachPixelsReaders) {
  for (const char* scale : {"0.01", "0.3", "0.7", "1.1", "2.6", "3.0"}) {
    const std::string op =
        Op("ResizeNearest", "X", "Y", StrCat("width_scale=", scale));
    TestNet net(device());
    net.Feed("X", {1, 1, 1, 90}, Counting({90}));
    ASSERT_OK(net.Run(op + Op("ConstantFill", "Y", "Y_grad", "value=1.0")));
    ASSERT_OK(net.RunGradientOf(op));
    Values readers(90);
    for (const double source : net.Fetch("Y"))
      ++readers.at(static_cast<size_t>(source));
    EXPECT_EQ(net.Fetch("X_grad"), readers) << scale;
  }
}

TEST_P(LayoutTest, RefusesBadInput) {
  TestNet net(device());
  net.Feed("X", {1, 3, 1, 1}, {1, 2, 3});
  net.Feed("V", {1}, {1});
  const auto run = [&](const char* type, const char* inputs, const char* args) {
    return net.Run(Op(type, inputs, "Y", args));
  };
  EXPECT_ERROR(run("Transpose", "X", "axes=[0:1:1:2]"), "each of 0 to 3 once");
  EXPECT_ERROR(run("Transpose", "X", "axes=[1:0]"), "but X has 4");
  EXPECT_ERROR(net.Run(Op("Transpose", "X", "X")), "in place");
  EXPECT_ERROR(run("NHWC2NCHW", "V", ""), "expected 3 or more");
  EXPECT_ERROR(run("ChannelShuffle", "V", ""), "expected 2 or more");
  EXPECT_ERROR(run("ChannelShuffle", "X", "group=0"), "'group' is 0");
  EXPECT_ERROR(run("ChannelShuffle", "X", "group=2"), "the 3 channels");
  EXPECT_ERROR(run("ResizeNearest", "V", ""), "expected 4");
  EXPECT_ERROR(run("ResizeNearest", "X", "width_scale=0.0"), "above 0");
  EXPECT_ERROR(run("ResizeNearest", "X", "width_scale=1.0e30"), "too large");
  EXPECT_ERROR(run("ResizeNearestGradient", "V,X", ""), "dY has shape [1]");
}

}  // namespace
}  // namespace portafilter
