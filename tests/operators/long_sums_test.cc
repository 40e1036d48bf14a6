// Sums of very many terms that are alike, where float32 drifts the most.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

// Its sums round at almost every step.
constexpr double kTerm = 0.1F;

class LongSumTest : public DeviceTest {
 protected:
  void Fill(const std::string& blob, const Shape& shape, double value,
            DataType type = DataType::kFloat32) {
    net_.Feed(blob, shape, Values(NumElements(shape), value), type);
  }

  // Whether each element is `expected`, within a relative `tolerance`.
  testing::AssertionResult AllAre(const std::string& blob, double expected,
                                  double tolerance = 1e-6) const {
    Values ratios = net_.Fetch(blob);
    if (ratios.empty()) return testing::AssertionFailure() << "no " << blob;
    for (double& value : ratios) value /= expected;
    return AllNear(ratios, Values(ratios.size(), 1), tolerance);
  }

  TestNet net_{device()};
};
PF_TEST_ON_BOTH_DEVICES(LongSumTest);

TEST_P(LongSumTest, AverageOfAWholeImage) {
  for (const double value : {255.0, kTerm}) {
    Fill("X", {1, 1, 512, 512}, value);
    ASSERT_OK(net_.Run(Op("AveragePool", "X", "Y", "global_pooling=1")));
    EXPECT_TRUE(AllAre("Y", value));
  }
  for (const DataType type : {DataType::kFloat32, DataType::kFloat16}) {
    Fill("X", {1, 512, 512, 8}, 255, type);
    ASSERT_OK(
        net_.Run(Op("AveragePool", "X", "Y", "global_pooling=1 order=NHWC")));
    EXPECT_TRUE(AllAre("Y", 255)) << type;
  }
}

TEST_P(LongSumTest, AverageOfLargeWindows) {
  Fill("X", {1, 1, 257, 257}, kTerm);
  ASSERT_OK(net_.Run(Op("AveragePool", "X", "Y", "kernel=256")));
  EXPECT_TRUE(AllAre("Y", kTerm));
}

TEST_P(LongSumTest, InfinityStaysInfinity) {
  Values x(1 << 16, 1);
  x[5] = INFINITY;
  net_.Feed("X", {1, 1, 256, 256}, x);
  ASSERT_OK(net_.Run(Op("AveragePool", "X", "Y", "global_pooling=1")));
  EXPECT_EQ(net_.Fetch("Y"), Values{INFINITY});
}

TEST_P(LongSumTest, PoolGradientsOfManyWindows) {
  // The pads put each input in 4096 windows.
  const std::string window = "kernel=64 pad=63";
  Fill("X", {1, 1, 2, 2}, 1);
  Fill("Y_grad", {1, 1, 65, 65}, kTerm);
  for (const auto& [op, expected] :
       {std::pair(Op("MaxPool", "X", "Y", window), 4096 * kTerm),
        {Op("AveragePool", "X", "Y", window + " count_include_pad=1"),
         kTerm}}) {
    ASSERT_OK(net_.Run(op));
    ASSERT_OK(net_.RunGradientOf(op));
    EXPECT_TRUE(AllAre("X_grad", expected)) << op;
  }
}

TEST_P(LongSumTest, SoftmaxOfAWideRow) {
  for (const int64_t width : {21841, 1 << 20}) {
    Values x = Random(0).Uniform(width, DataType::kFloat32);
    for (double& value : x) value *= 0x1p-12;
    net_.Feed("X", {1, width}, x);
    net_.Feed("label", {1}, {0}, DataType::kInt32);
    ASSERT_OK(net_.Run(Op("Softmax", "X", "Y") +
                       Op("SoftmaxWithLoss", "X,label", "P,loss")));
    for (const char* blob : {"Y", "P"}) {
      const Values y = net_.Fetch(blob);
      EXPECT_NEAR(std::accumulate(y.begin(), y.end(), 0.0), 1, 1e-6) << blob;
    }
  }
}

TEST_P(LongSumTest, SoftmaxOfAConvolutionsChannels) {
  constexpr int64_t kFilters = 21841;
  Values w = Random(0).Uniform(kFilters, DataType::kFloat32);
  for (double& value : w) value *= 0x1p-12;
  Fill("X", {1, 1, 1}, 1);
  net_.Feed("W", {kFilters, 1, 1}, w);
  ASSERT_OK(net_.Run(Op("Conv", "X,W", "Y", "kernels=[1] activation=softmax")));
  const Values y = net_.Fetch("Y");
  EXPECT_NEAR(std::accumulate(y.begin(), y.end(), 0.0), 1, 1e-6);
}

TEST_P(LongSumTest, SoftmaxGradientsOfAWideRow) {
  // The softmax ignores a common shift, so an even dY gives no gradient.
  constexpr int64_t kWidth = 1 << 18;
  Fill("Y", {1, kWidth}, 1.0 / kWidth);
  Fill("log_Y", {1, kWidth}, -std::log(kWidth));
  Fill("dY", {1, kWidth}, kTerm);
  ASSERT_OK(net_.Run(
      Op("SoftmaxGradient", "Y,dY", "plain") +
      Op("LogSoftmaxGradient", "log_Y,dY", "logarithm") +
      Op("ConvActivationGradient", "Y,dY", "fused", "function=softmax")));
  const Values zeros(kWidth);
  EXPECT_TRUE(AllNear(net_.Fetch("plain"), zeros, 1e-6 * kTerm / kWidth));
  EXPECT_TRUE(AllNear(net_.Fetch("fused"), zeros, 1e-6 * kTerm / kWidth));
  EXPECT_TRUE(AllNear(net_.Fetch("logarithm"), zeros, 1e-6 * kTerm));
}

TEST_P(LongSumTest, GradientOfABroadcast) {
  constexpr int64_t kRows = 1 << 20;
  Fill("A", {kRows, 2}, 1);
  Fill("B", {2}, 1);
  Fill("C_grad", {kRows, 2}, kTerm);
  for (const char* type : {"Add", "Mul"}) {
    const std::string op = Op(type, "A,B", "C");
    ASSERT_OK(net_.Run(op));
    ASSERT_OK(net_.RunGradientOf(op));
    EXPECT_TRUE(AllAre("B_grad", kRows * kTerm)) << type;
  }
}

TEST_P(LongSumTest, GradientOfALargeResize) {
  Fill("X", {1, 1, 1, 1}, 1);
  Fill("dY", {1, 1, 256, 256}, kTerm);
  ASSERT_OK(net_.Run(Op("ResizeNearestGradient", "dY,X", "dX",
                        "height_scale=256.0 width_scale=256.0")));
  EXPECT_TRUE(AllAre("dX", 256 * 256 * kTerm));
}

TEST_P(LongSumTest, LrnOverAllChannels) {
  Fill("X", {1, 2000}, kTerm);
  ASSERT_OK(net_.Run(
      Op("LRN", "X", "Y,scale", "size=4001 alpha=4001.0 beta=1.0 bias=1.0")));
  EXPECT_TRUE(AllAre("scale", 1 + 2000 * kTerm * kTerm));
}

TEST_P(LongSumTest, BatchStatisticsAndTheirGradients) {
  const Shape shape = {4, 1, 128, 128};
  Values x(NumElements(shape), kTerm);
  for (size_t i = 0; i < x.size(); i += 2) x[i] = -kTerm;
  net_.Feed("X", shape, x);
  for (const char* blob : {"scale", "bias", "mean", "var"}) Fill(blob, {1}, 1);
  Fill("Y_grad", shape, kTerm);
  const std::string op = Op("SpatialBN", "X,scale,bias,mean,var",
                            "Y,mean,var,batch_mean,inverse", "is_test=0");
  ASSERT_OK(net_.Run(op));
  ASSERT_OK(net_.RunGradientOf(op));
  EXPECT_TRUE(AllAre("inverse", 1 / std::sqrt(kTerm * kTerm + 1e-5)));
  EXPECT_TRUE(AllAre("bias_grad", NumElements(shape) * kTerm));
}

// On a GPU, the products are those of cuBLAS and of the convolution's solvers.
class CpuProductTest : public LongSumTest {
 protected:
  // Slices of 128 terms are summed in float32.
  static constexpr double kTolerance = 2e-6;
  static constexpr int64_t kDepth = 1 << 17;
};
INSTANTIATE_TEST_SUITE_P(, CpuProductTest, testing::Values(Device::Cpu()),
                         DeviceTest::Name);

TEST_P(CpuProductTest, FcOfManyInputsOrRows) {
  const std::string op = Op("FC", "X,W,b", "Y");
  Fill("X", {4, kDepth}, 1);
  Fill("W", {4, kDepth}, kTerm);
  Fill("b", {4}, 0);
  ASSERT_OK(net_.Run(op));
  EXPECT_TRUE(AllAre("Y", kDepth * kTerm, kTolerance));

  Fill("X", {kDepth, 4}, 1);
  Fill("W", {4, 4}, 1);
  Fill("Y_grad", {kDepth, 4}, kTerm);
  ASSERT_OK(net_.RunGradientOf(op));
  EXPECT_TRUE(AllAre("W_grad", kDepth * kTerm, kTolerance));
  EXPECT_TRUE(AllAre("b_grad", kDepth * kTerm));
}

TEST_P(CpuProductTest, FilterGradientOfManySamplesOrPositions) {
  for (const Shape& shape : {Shape{kDepth, 1, 1}, Shape{1, 1, kDepth}}) {
    Fill("X", shape, 1);
    Fill("W", {1, 1, 1}, 1);
    Fill("Y_grad", shape, kTerm);
    ASSERT_OK(net_.RunGradientOf(Op("Conv", "X,W", "Y", "kernels=[1]")));
    EXPECT_TRUE(AllAre("W_grad", kDepth * kTerm, kTolerance));
  }
}

TEST_P(CpuProductTest, ConvolutionOfManyChannels) {
  for (const std::string order : {"NCHW", "NHWC"}) {
    const Shape shape =
        order == "NCHW" ? Shape{1, kDepth, 1} : Shape{1, 1, kDepth};
    const std::string args = "kernels=[1] order=" + order;
    Fill("X", shape, 1);
    Fill("W", shape, kTerm);
    Fill("V", {kDepth, 1, 1}, kTerm);
    ASSERT_OK(net_.Run(Op("Conv", "X,W", "Y", args) +
                       Op("ConvTranspose", "X,V", "Z", args)));
    EXPECT_TRUE(AllAre("Y", kDepth * kTerm, kTolerance)) << order;
    EXPECT_TRUE(AllAre("Z", kDepth * kTerm, kTolerance)) << order;
  }
}

TEST_P(CpuProductTest, DataGradientOfManyTaps) {
  Fill("X", {1, 1, 1}, 1);
  Fill("W", {1, 1, 2048}, 1);
  Fill("Y_grad", {1, 1, 2048}, kTerm);
  ASSERT_OK(net_.RunGradientOf(
      Op("Conv", "X,W", "Y", "kernels=[2048] pads=[2047:2047]")));
  EXPECT_TRUE(AllAre("X_grad", 2048 * kTerm));
}

}  // namespace
}  // namespace portafilter
