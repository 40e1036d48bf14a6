#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

class PoolTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(PoolTest);

struct PoolCase {
  Shape ShapeWith(Shape image) const {
    image.insert(channels_last ? image.end() : image.begin(), channels);
    image.insert(image.begin(), kBatch);
    return image;
  }

  int64_t IndexOf(int64_t plane, int64_t position, const Shape& image) const {
    const int64_t area = NumElements(image);
    if (!channels_last) return plane * area + position;
    return (plane / channels * area + position) * channels + plane % channels;
  }

  // Whether the window of output position `o` holds input position `i`.
  bool Holds(int64_t o, int64_t i) const {
    for (size_t axis = in.size(); axis-- > 0;) {
      const int64_t tap =
          i % in[axis] + head[axis] - o % out[axis] * stride[axis];
      if (tap < 0 || tap >= kernel[axis]) return false;
      i /= in[axis];
      o /= out[axis];
    }
    return true;
  }

  std::string Args() const {
    return StrCat(
        global ? "global_pooling=1"
               : StrCat("kernels=[", StrJoin(kernel, ":"), "] strides=[",
                        StrJoin(stride, ":"), "] pads=[", StrJoin(head, ":"),
                        ":", StrJoin(tail, ":"), "]"),
        " order=", channels_last ? "NHWC" : "NCHW",
        counts_pads ? " count_include_pad=1" : "");
  }

  static constexpr int64_t kBatch = 2;
  bool takes_max = false;
  bool counts_pads = false;
  bool channels_last = false;
  bool global = false;
  int64_t channels = 1;
  Shape in, out, kernel, stride, head, tail;
};

void CheckPool(Device device, DataType type, const PoolCase& c,
               Random& random) {
  const std::string op =
      Op(c.takes_max ? "MaxPool" : "AveragePool", "X", "Y", c.Args());
  SCOPED_TRACE(StrCat(type, ShapeToString(c.ShapeWith(c.in)), op));
  // Few values make ties, and negative ones would lose to padding.
  Values x(NumElements(c.ShapeWith(c.in)));
  for (double& value : x) value = random.Between(-30, 2);
  const Values dy = random.Uniform(NumElements(c.ShapeWith(c.out)), type);
  Values y(dy.size()), dx(x.size());
  for (int64_t plane = 0; plane < PoolCase::kBatch * c.channels; ++plane) {
    for (int64_t o = 0; o < NumElements(c.out); ++o) {
      std::vector<int64_t> window;
      for (int64_t i = 0; i < NumElements(c.in); ++i) {
        if (c.Holds(o, i)) window.push_back(c.IndexOf(plane, i, c.in));
      }
      const int64_t at = c.IndexOf(plane, o, c.out);
      const double count =
          c.counts_pads ? NumElements(c.kernel) : std::ssize(window);
      double most = -INFINITY, sum = 0;
      for (const int64_t i : window) {
        most = std::max(most, x[i]);
        sum += x[i];
      }
      y[at] = c.takes_max ? most : sum / count;
      for (const int64_t i : window) {
        dx[i] += c.takes_max ? dy[at] * (x[i] == most) : dy[at] / count;
      }
    }
  }
  TestNet net(device);
  net.Feed("X", c.ShapeWith(c.in), x, type);
  net.Feed("Y_grad", c.ShapeWith(c.out), dy, type);
  ASSERT_OK(net.Run(op));
  ASSERT_OK(net.RunGradientOf(op));
  EXPECT_EQ(net.ShapeOf("Y"), c.ShapeWith(c.out));
  EXPECT_TRUE(AllNear(net.Fetch("Y"), y, UnitRoundoff(type)));
  EXPECT_TRUE(AllNear(net.Fetch("X_grad"), dx, 8 * UnitRoundoff(type)));
}

TEST_P(PoolTest, RandomWindowsMatchTheReference) {
  Random random(1);
  for (int round = 0; round < 240; ++round) {
    PoolCase c = {.takes_max = random.OneIn(2),
                  .channels_last = random.OneIn(2),
                  .channels = random.Pick({1, 2, 3, 8, 16})};
    c.counts_pads = !c.takes_max && random.OneIn(2);
    for (int axis = 0; axis <= round % 3; ++axis) {
      const int64_t kernel = random.Between(1, 3);
      c.kernel.push_back(kernel);
      c.stride.push_back(random.Between(1, 3));
      c.head.push_back(random.Between(0, kernel - 1));
      c.tail.push_back(random.Between(0, kernel - 1));
      const int64_t pads = c.head.back() + c.tail.back();
      c.in.push_back(random.Between(std::max<int64_t>(kernel - pads, 1), 6));
      c.out.push_back((c.in.back() + pads - kernel) / c.stride.back() + 1);
    }
    CheckPool(device(), kFloatTypes[round % 4], c, random);
  }
}

// The sizes call for teams from one thread to a whole block.
TEST_P(PoolTest, GlobalPoolingMatchesTheReference) {
  Random random(2);
  for (const Shape& image : {Shape{3}, {7, 7}, {5, 6, 7}, {33, 35}}) {
    for (int variant = 0; variant < 16; ++variant) {
      const Shape ones(image.size(), 1);
      for (const int64_t channels : {random.Pick({2, 3, 19}), 24}) {
        CheckPool(device(), kFloatTypes[variant / 4],
                  {.takes_max = variant % 2 == 1,
                   .channels_last = variant / 2 % 2 == 1,
                   .global = true,
                   .channels = channels,
                   .in = image,
                   .out = ones,
                   .kernel = image,
                   .stride = ones,
                   .head = Shape(image.size(), 0)},
                  random);
      }
    }
  }
}

TEST_P(PoolTest, LegacyPadding) {
  TestNet net(device());
  net.Feed("X", {1, 1, 6}, {1, 2, 3, 4, 5, 6});
  const auto average = [&](const char* args) {
    EXPECT_OK(net.Run(Op("AveragePool", "X", "Y", args)));
    return net.Fetch("Y");
  };
  EXPECT_EQ(average("kernels=[3] strides=[2] legacy_pad=1"), Values({2, 4}));
  EXPECT_EQ(average("kernels=[3] strides=[2] legacy_pad=2"),
            Values({2, 4, 5.5}));
  EXPECT_EQ(average("kernels=[4] strides=[4] legacy_pad=3"),
            Values({2.5, 5.5}));
  EXPECT_EQ(average("kernels=[4] strides=[4] legacy_pad=3 count_include_pad=1"),
            Values({2.5, 2.75}));

  // Here SAME crops one position from each end.
  const char* crops = "kernels=[1] strides=[3] legacy_pad=2";
  EXPECT_EQ(average(crops), Values({2, 5}));
  net.Feed("Y_grad", {1, 1, 2}, {7, 8});
  ASSERT_OK(net.RunGradientOf(Op("AveragePool", "X", "Y", crops)));
  EXPECT_EQ(net.Fetch("X_grad"), Values({0, 7, 0, 0, 8, 0}));
}

TEST_P(PoolTest, NanWinsAndMinusInfinityStays) {
  for (const DataType type : kFloatTypes) {
    for (const char* args : {"kernels=[2]", "kernels=[2] pads=[0:1]"}) {
      TestNet net(device());
      net.Feed("X", {3, 1, 2}, {NAN, 1, 1, NAN, -INFINITY, -INFINITY}, type);
      ASSERT_OK(net.Run(Op("MaxPool", "X", "Y", args)));
      const Values y = net.Fetch("Y");
      EXPECT_TRUE(AllNear(y,
                          y.size() == 3
                              ? Values{NAN, NAN, -INFINITY}
                              : Values{NAN, 1, NAN, NAN, -INFINITY, -INFINITY},
                          0));
    }
  }
}

TEST_P(PoolTest, TakesAnEmptyBatch) {
  for (const char* args : {"kernel=4", "global_pooling=1 kernel=0 stride=1"}) {
    TestNet net(device());
    net.Feed("X", {0, 3, 4, 4}, {});
    net.Feed("Y_grad", {0, 3, 1, 1}, {});
    ASSERT_OK(net.Run(Op("MaxPool", "X", "Y", args)));
    ASSERT_OK(net.RunGradientOf(Op("MaxPool", "X", "Y", args)));
    EXPECT_EQ(net.ShapeOf("Y"), Shape({0, 3, 1, 1}));
    EXPECT_EQ(net.ShapeOf("X_grad"), Shape({0, 3, 4, 4}));
  }
}

TEST_P(PoolTest, RefusesBadInput) {
  TestNet net(device());
  net.Feed("X", {1, 1, 2, 2}, {1, 2, 3, 4});
  net.Feed("Flat", {4}, {1, 2, 3, 4});
  net.Feed("Void", {1, 1, 0}, {});
  const auto pool = [&](const char* input, const char* args) {
    return net.Run(Op("MaxPool", input, "Y", args));
  };
  EXPECT_ERROR(pool("X", ""), "kernel size is missing");
  EXPECT_ERROR(pool("X", "kernel=3"), "kernel spans 3");
  EXPECT_ERROR(pool("X", "kernel=2 pad=2"), "below the kernel");
  EXPECT_ERROR(pool("X", "global_pooling=1 dilation=2"), "'dilation' is 2");
  EXPECT_ERROR(pool("X", "kernels=[2]"), "needs rank 3");
  EXPECT_ERROR(pool("X", "kernel=1 stride=2 legacy_pad=3"), "holds no input");
  EXPECT_ERROR(pool("X", "global_pooling=1 strides=[1:2]"), "'strides' is 2");
  EXPECT_ERROR(pool("X", "global_pooling=1 pad=1"), "'pad' is 1");
  EXPECT_ERROR(pool("Flat", "global_pooling=1"), "X has rank 1");
  EXPECT_ERROR(pool("Void", "global_pooling=1"), "holds no input");
  EXPECT_ERROR(net.Run(Op("MaxPool", "X", "X", "kernel=1")), "in place");
  EXPECT_ERROR(net.Run(Op("MaxPoolGradient", "X,X,Flat", "dX", "kernel=1")),
               "dY has shape [4]");
}

}  // namespace
}  // namespace portafilter
