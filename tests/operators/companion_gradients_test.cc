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

class CompanionGradientsTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(CompanionGradientsTest);

// The blobs whose gradients agree with finite differences.
std::set<std::string> CheckedBlobs(Device device, const std::string& text,
                                   const std::map<std::string, Shape>& inputs) {
  TestNet net(device);
  Random random(1);
  for (const auto& [blob, shape] : inputs) {
    net.Feed(blob, shape,
             random.Uniform(NumElements(shape), DataType::kFloat64),
             DataType::kFloat64);
  }
  std::set<std::string> passed;
  const auto note = [&](const BlobCheck& check) {
    if (check.verdict == BlobCheck::kPassed) passed.insert(check.blob);
  };
  EXPECT_OK(CheckGradients(BuiltinRegistry(), ParseNet(text), net.workspace(),
                           {.device = device, .report = note}));
  return passed;
}

TEST_P(CompanionGradientsTest, ANetOfAllOfThemAgreesWithFiniteDifferences) {
  const std::string text =
      Op("GivenTensorFill", "", "shift", "shape=[2] values=[0.3:-0.2]") +
      Op("Add", "X,shift", "A", "broadcast=1 axis=1") + Op("Relu", "A", "A") +
      Op("Tanh", "X", "T") +
      Op("ConstantFill", "T", "K", "value=0.5 dtype=13") +
      Op("Sum", "A,T,T,K", "S") +
      Op("MaxPool", "S", "M", "kernel=3 stride=2 pad=1") +
      Op("AveragePool", "T", "V", "kernel=2 stride=2 legacy_pad=3") +
      Op("Concat", "M,V,M", "C,widths") +
      Op("Split", "C", "P,Q", "split=[1:5]") + Op("Sigmoid", "Q", "Q") +
      Op("Add", "P,Q", "R") + Op("Dropout", "R", "R,mask", "is_test=1") +
      Op("AveragePool", "R", "G", "global_pooling=1") +
      Op("Reshape", "G", "G,old", "shape=[0:-1]") + Op("FC", "G,W,b", "F") +
      Op("Softmax", "F", "Y") + Op("LogSoftmax", "F", "L") +
      "external_output: 'Y' external_output: 'L'";
  EXPECT_EQ(CheckedBlobs(device(), text,
                         {{"X", {2, 2, 5, 5}}, {"W", {3, 5}}, {"b", {3}}}),
            std::set<std::string>({"W", "X", "b", "shift"}));
}

TEST_P(CompanionGradientsTest, LayoutsAndProductsAgreeWithFiniteDifferences) {
  const std::string text =
      Op("Mul", "X,gain", "A", "broadcast=1 axis=1") +
      Op("LeakyRelu", "A", "A", "alpha=0.3") +
      Op("ChannelShuffle", "A", "B", "group=2") + Op("NCHW2NHWC", "B", "C") +
      Op("ResizeNearest", "C", "D",
         "order=NHWC height_scale=1.7 width_scale=0.7") +
      Op("PRelu", "D,slope", "D", "order=NHWC") + Op("NHWC2NCHW", "D", "E") +
      Op("Transpose", "E", "F", "axes=[2:0:3:1]") +
      Op("ExpandDims", "F", "F", "dims=[1:3]") +
      Op("Squeeze", "F", "F", "dims=[3]") + Op("Flatten", "F", "G") +
      Op("Scale", "G", "G", "scale=-3.0") + Op("Copy", "G", "H") +
      Op("Clip", "H", "H", "min=-0.5 max=0.5") + Op("Mul", "G,H", "Y") +
      "external_output: 'Y'";
  EXPECT_EQ(CheckedBlobs(device(), text,
                         {{"X", {2, 6, 3, 4}}, {"gain", {6}}, {"slope", {6}}}),
            std::set<std::string>({"X", "gain", "slope"}));
}

TEST_P(CompanionGradientsTest, AConvolutionsResidualHasAGradient) {
  const std::string text =
      Op("Conv", "X,W,b,Z", "A", "kernel=1 activation=silu") +
      Op("ConvTranspose", "A,W,b,A", "Y", "kernel=1") + "external_output: 'Y'";
  const Shape image = {2, 3, 2, 2};
  EXPECT_EQ(CheckedBlobs(
                device(), text,
                {{"X", image}, {"Z", image}, {"W", {3, 3, 1, 1}}, {"b", {3}}}),
            std::set<std::string>({"W", "X", "Z", "b"}));
}

}  // namespace
}  // namespace portafilter
