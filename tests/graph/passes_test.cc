// Each pass alone, against the net as it is written.
#include <cmath>
#include <iomanip>
#include <numbers>
#include <utility>

#include "core/net.h"
#include "graph/optimize.h"
#include "operators/builtin.h"
#include "tests/graph/sample_net.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

constexpr OptimizeOptions kFold = {.fuse = false, .channels_last = false};
constexpr OptimizeOptions kFuse = {.fold = false, .channels_last = false};
constexpr OptimizeOptions kLayout = {.fold = false, .fuse = false};

// Four channels on an image that is not square.
SampleNet Sample(const std::string& text) {
  return {text,
          {{"X", {2, 4, 5, 3}},
           {"Z", {2, 4, 5, 3}},
           {"W", {4, 4, 3, 3}},
           {"V", {4, 4, 3, 3}},
           {"G", {4, 2, 3, 3}},
           {"b", {4}},
           {"scale", {4}},
           {"shift", {4}},
           {"mean", {4}},
           {"var", {4}},
           {"planes", {4, 1, 1}},
           {"row", {3}},
           {"F", {3, 4}}}};
}

std::string Conv(const std::string& inputs, const std::string& output,
                 const std::string& args = "") {
  return Op("Conv", inputs, output, "kernel=3 pad=1 " + args);
}

std::string Bn(const std::string& input, const std::string& output,
               const std::string& args = "") {
  return Op("SpatialBN", input + ",scale,shift,mean,var", output,
            "is_test=1 epsilon=0.1 " + args);
}

// Checks the outputs and the inputs after a run, and gives the operators.
std::string Optimized(const SampleNet& sample, const OptimizeOptions& options,
                      const std::set<std::string>& variables = {"X", "Z"},
                      double tolerance = 1e-5) {
  SCOPED_TRACE(sample.text);
  Workspace blobs = sample.Inputs();
  StatusOr<OptimizedNet> result =
      OptimizeNet(BuiltinRegistry(), sample.Def(), blobs, variables, options);
  if (!result.ok()) return StrCat(result.status());
  for (auto& [blob, tensor] : result->constants) {
    EXPECT_FALSE(blobs.Has(blob)) << blob;
    blobs.Set(blob, std::move(tensor));
  }
  StatusOr<Net> net = Net::Create(BuiltinRegistry(), result->net, blobs);
  EXPECT_OK(net.ok() ? net->Run() : net.status());
  const Workspace expected = sample.Reference();
  EXPECT_GT(result->net.external_output_size(), 0);
  for (const std::string& blob : result->net.external_output()) {
    EXPECT_TRUE(Agree(blobs.Get(blob), expected.Get(blob), tolerance)) << blob;
  }
  for (const auto& [blob, shape] : sample.shapes) {
    EXPECT_TRUE(Agree(blobs.Get(blob), expected.Get(blob), tolerance)) << blob;
  }
  return TypesOf(result->net);
}

using Cases = std::vector<std::pair<std::string, std::string>>;

void ExpectRewrites(const OptimizeOptions& options, const Cases& cases,
                    double tolerance = 1e-5) {
  for (const auto& [text, types] : cases) {
    EXPECT_EQ(Optimized(Sample(text), options, {"X", "Z"}, tolerance), types)
        << text;
  }
}

TEST(FoldTest, ComputesConstantsAhead) {
  const std::string sizes =
      Op("GivenTensorInt64Fill", "", "S", "shape=[4] values=[2:4:3:5]");
  ExpectRewrites(
      kFold,
      {{Op("ConstantFill", "", "c", "shape=[4] value=2.0") +
            Op("Tanh", "c", "c") + Conv("X,W", "A") +
            Op("Mul", "A,c", "Y", "broadcast=1 axis=1"),
        "Conv"},
       {sizes + Op("Reshape", "X,S", "A") + Conv("A,W", "B") + Bn("B", "Y"),
        "Reshape Conv"},
       // Not what is random, what the caller sees, or what would grow large.
       {Op("UniformFill", "", "c", "shape=[3]") + Op("Add", "X,c", "Y"),
        "UniformFill Add"},
       {Op("ConstantFill", "", "Y", "shape=[3]"), "ConstantFill"},
       {Op("ConstantFill", "", "c", "shape=[1:1:1024:1024]") +
            Op("MaxPool", "c", "Y", "global_pooling=1"),
        "ConstantFill MaxPool"}});

  // A new constant does not take the name of a blob that is given.
  const SampleNet sample = Sample(Op("ConstantFill", "", "row", "shape=[3]") +
                                  Op("Add", "X,row", "Y"));
  ASSERT_OK_AND_ASSIGN(
      const OptimizedNet result,
      OptimizeNet(BuiltinRegistry(), sample.Def(), sample.Inputs(), {}, kFold));
  EXPECT_EQ(result.net.op(0).input(1), "row_2");
  EXPECT_EQ(result.constants.count("row_2"), 1);
}

TEST(FoldTest, FoldsPerChannelArithmetic) {
  const std::string rest = Op("Mul", "Y,scale", "Y", "broadcast=1 axis=1") +
                           Op("Add", "Y,planes", "Y") +
                           Op("Scale", "Y", "Y", "scale=-2.0") +
                           Op("AffineChannel", "Y,shift,b", "Y");
  ExpectRewrites(kFold,
                 {{Conv("X,W,b", "Y") + Bn("Y", "Y") + rest, "Conv"},
                  {Conv("X,G", "A", "group=2") + Bn("A", "Y"), "Conv"},
                  {Bn("X", "Y") + rest, "AffineChannel"},
                  // Each use of a shared filter gets its own.
                  {Conv("X,W", "A") + Bn("A", "A") + Conv("A,W", "Y") + rest,
                   "Conv Conv"}});
}

TEST(FoldTest, FindsTheOutputChannelsOfEveryFilterLayout) {
  for (const bool transposed : {false, true}) {
    for (const bool last : {false, true}) {
      const std::string order = last ? "order=NHWC" : "";
      const char* type = transposed ? "ConvTranspose" : "Conv";
      SampleNet sample =
          Sample(Op(type, "X,W,b", "A", "kernels=[2] group=2 " + order) +
                 Bn("A", "Y", order));
      const int64_t outer = transposed ? 6 : 4;
      const int64_t inner = transposed ? 2 : 3;
      sample.shapes["X"] = last ? Shape{2, 5, 6} : Shape{2, 6, 5};
      sample.shapes["W"] =
          last ? Shape{outer, 2, inner} : Shape{outer, inner, 2};
      EXPECT_EQ(Optimized(sample, kFold), type);
    }
  }
}

TEST(FoldTest, LeavesWhatItMustNotFold) {
  const std::string conv = Conv("X,W,b", "A");
  const std::string both = conv + Bn("A", "Y");
  ExpectRewrites(
      kFold,
      {{both + "external_output: ['A', 'Y']", "Conv SpatialBN"},
       {both + Op("Sum", "A,Y", "Y"), "Conv SpatialBN Sum"},
       {Op("Relu", "W", "W") + both, "Relu Conv SpatialBN"},
       {both + Op("Copy", "b", "mean") + "external_output: 'Y'",
        "Conv SpatialBN Copy"},
       {Conv("X,W,b", "A", "activation=relu") + Bn("A", "Y"), "Conv SpatialBN"},
       {Conv("X,W,b,Z", "A") + Bn("A", "Y"), "Conv SpatialBN"},
       {conv + Op("Mul", "A,row", "Y"), "Conv Mul"},
       {conv + Op("AffineChannel", "A,row,row", "Y", "order=NHWC"),
        "Conv AffineChannel"},
       {conv + Op("SpatialBN", "A,scale,shift,mean,var", "Y,m,v,bm,bv",
                  "is_test=0"),
        "Conv SpatialBN"}});
  for (const char* variable : {"W", "b", "var"}) {
    EXPECT_EQ(Optimized(Sample(both), kFold, {variable}), "Conv SpatialBN");
  }
}

TEST(FoldTest, LeavesAFilterThatWouldOverflow) {
  SampleNet sample =
      Sample(Op("Scale", "X", "X", "scale=0.0001") + Conv("X,W", "A") +
             Op("Scale", "A", "Y", "scale=1e6"));
  sample.type = DataType::kFloat16;
  EXPECT_EQ(Optimized(sample, kFold), "Scale Conv Scale");
}

TEST(FoldTest, LeavesAFilterThatWouldUnderflow) {
  SampleNet sample =
      Sample(Op("Scale", "X", "S", "scale=1000.0") + Conv("S,W", "A") +
             Op("Scale", "A", "Y", "scale=1e-6"));
  EXPECT_EQ(Optimized(sample, kFold), "Scale Conv");
  sample.type = DataType::kFloat16;
  EXPECT_EQ(Optimized(sample, kFold), "Scale Conv Scale");
}

// The operators that are left when channel 1 of `blob` is multiplied by `gain`.
std::string WithOneChannelScaled(const SampleNet& sample,
                                 const std::string& blob, int64_t run,
                                 float gain, const OptimizeOptions& options) {
  Workspace blobs = sample.Inputs();
  Tensor& tensor = blobs.GetOrCreate(blob);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (i / run % 4 == 1) tensor.mutable_data<float>()[i] *= gain;
  }
  const StatusOr<OptimizedNet> result =
      OptimizeNet(BuiltinRegistry(), sample.Def(), blobs, {}, options);
  return result.ok() ? TypesOf(result->net) : StrCat(result.status());
}

TEST(FoldTest, KeepsEachChannelInTheRangeOfThePrecision) {
  const SampleNet sample = Sample(Conv("X,W", "A") + Bn("A", "Y"));
  const auto fold = [&](float gain, DataType type) {
    return WithOneChannelScaled(
        sample, "scale", 1, gain,
        {.fuse = false, .precision = type, .channels_last = false});
  };
  for (const float gain : {1e-6F, 1e8F}) {
    EXPECT_EQ(fold(gain, DataType::kFloat16), "Cast Conv SpatialBN Cast");
    EXPECT_EQ(fold(gain, DataType::kBFloat16), "Cast Conv Cast");
  }
  // A dead channel has nothing to lose.
  for (const float gain : {1.0F, 0.0F, 1e-30F}) {
    EXPECT_EQ(fold(gain, DataType::kFloat16), "Cast Conv Cast");
  }
}

TEST(FoldTest, LeavesAnAffineScaleThatWouldUnderflow) {
  const std::string tiny = Op("Scale", "Y", "Y", "scale=1e-25");
  EXPECT_EQ(Optimized(Sample(Op("Scale", "X", "S", "scale=1e30") +
                             Bn("S", "Y") + tiny + tiny),
                      kFold),
            "Scale SpatialBN Scale Scale");
}

std::string Scalar(const std::string& name, double value) {
  return Op(
      "ConstantFill", "", name,
      StrCat("shape=[1] value=", std::setprecision(9), std::showpoint, value));
}

std::string Scale(const std::string& input, const std::string& output,
                  double by) {
  return Op("Scale", input, output,
            StrCat("scale=", std::setprecision(9), std::showpoint, by));
}

std::string Plus(const std::string& input, const std::string& output,
                 double value) {
  return Scalar(output + "_addend", value) +
         Op("Add", input + "," + output + "_addend", output, "broadcast=1");
}

// The operators that are left of a Conv to A and `rest`, and its activation.
std::string Fused(const std::string& rest) {
  const SampleNet sample = Sample(Conv("X,W,b", "A") + rest);
  const OptimizeOptions options = {.channels_last = false};
  std::string found = Optimized(sample, options);
  const auto result = OptimizeNet(BuiltinRegistry(), sample.Def(),
                                  sample.Inputs(), {"X", "Z"}, options);
  for (const Argument& arg : result->net.op(0).arg()) {
    if (arg.name() == "activation") found += ":" + arg.s();
  }
  return found;
}

TEST(FuseTest, FindsAnActivationHoweverItIsSpelt) {
  const Cases cases = {
      {Op("Swish", "A", "Y"), "silu"},
      {Op("Sigmoid", "A", "S") + Op("Mul", "A,S", "Y"), "silu"},
      {Op("Add", "A,Z", "A") + Op("Sigmoid", "A", "S") + Op("Mul", "S,A", "Y"),
       "silu"},
      {Op("LeakyRelu", "A", "Y", "alpha=0.2"), "leaky_relu"},
      {Op("LeakyRelu", "A", "Y"), "leaky_relu"},
      {Op("Gelu", "A", "Y"), "gelu"},
      {Scale("A", "B", 1 / std::sqrt(2)) + Op("Erf", "B", "B") +
           Plus("B", "C", 1) + Scale("A", "H", 0.5) + Op("Mul", "H,C", "Y"),
       "gelu"},
      {Op("Gelu", "A", "Y", "fast_gelu=1"), "gelu_tanh"},
      {Op("Mul", "A,A", "B") + Op("Mul", "B,A", "B") +
           Scale("B", "B", 0.044715) + Op("Add", "A,B", "B") +
           Scale("B", "B", std::sqrt(2 / std::numbers::pi)) +
           Op("Tanh", "B", "B") + Plus("B", "C", 1) + Op("Mul", "A,C", "C") +
           Scale("C", "Y", 0.5),
       "gelu_tanh"},
      {Op("HardSwish", "A", "Y"), "hardswish"},
      {Op("HardSigmoid", "A", "S", "alpha=0.16666667") + Op("Mul", "A,S", "Y"),
       "hardswish"},
      {Plus("A", "B", 3) + Op("Clip", "B", "B", "min=0.0 max=6.0") +
           Op("Mul", "A,B", "B") + Scale("B", "Y", 1.0 / 6),
       "hardswish"},
      {Op("Relu", "A", "B") + Op("Clip", "B", "Y", "max=6.0"), "relu6"}};
  for (const auto& [rest, activation] : cases) {
    EXPECT_EQ(Fused(rest), "Conv:" + activation) << rest;
  }
}

TEST(FuseTest, LeavesWhatIsOnlyLikeAnActivation) {
  const std::string silu = Op("Sigmoid", "A", "S") + Op("Mul", "A,S", "Y");
  const std::string both = "external_output: ['Y', 'T']";
  const Cases cases = {
      {Scale("A", "B", 1.702) + Op("Sigmoid", "B", "S") + Op("Mul", "A,S", "Y"),
       "Conv Scale Sigmoid Mul"},
      {Op("HardSigmoid", "A", "S") + Op("Mul", "A,S", "Y"),
       "Conv HardSigmoid Mul"},
      {Op("Sigmoid", "A", "S") + Op("Mul", "Z,S", "Y"), "Conv Mul:sigmoid"},
      {Op("Relu", "A", "B") + Op("Clip", "B", "Y", "max=1e30"),
       "Conv Clip:relu"},
      {Op("Relu", "A", "B") + Scale("B", "Y", 1.00001), "Conv Scale:relu"},
      {silu + Op("Tanh", "S", "T") + both, "Conv Sigmoid Mul Tanh"},
      {silu + Op("Tanh", "A", "T") + both, "Conv Swish Tanh"},
      {silu + "external_output: ['Y', 'S']", "Conv Sigmoid Mul"}};
  for (const auto& [rest, left] : cases) EXPECT_EQ(Fused(rest), left) << rest;
}

TEST(FuseTest, FusesResidualsAndActivations) {
  ExpectRewrites(
      kFuse,
      {{Conv("X,W,b", "Y") + Op("Relu", "Y", "Y"), "Conv"},
       {Conv("X,W", "Y") + Op("Clip", "Y", "Y", "min=0.0"), "Conv"},
       {Conv("X,W,b", "Y") + Op("Clip", "Y", "Y", "min=0.0 max=6.0"), "Conv"},
       {Conv("X,W", "A") + Op("Add", "Z,A", "Y") + Op("Tanh", "Y", "Y"),
        "Conv"},
       {Op("ConvTranspose", "X,W", "A", "kernel=3 pad=1") +
            Op("Sum", "A,X", "Y") + Op("Sigmoid", "Y", "Y"),
        "ConvTranspose"},
       {Conv("X,W", "A") + Conv("X,V", "B") + Op("Sum", "A,B", "B") +
            Op("Relu", "B", "Y"),
        "Conv Conv"},
       // The convolution waits for its residual, whose blob was its input.
       {Op("Tanh", "X", "T") + Conv("T,W", "A") + Op("Relu", "T", "T") +
            Op("Sum", "A,T", "Y"),
        "Tanh Relu Conv"}});
}

TEST(FuseTest, LeavesWhatItMustNotFuse) {
  const std::string conv = Conv("X,W,b", "A");
  ExpectRewrites(
      kFuse,
      {{conv + Op("Relu", "A", "Y") + "external_output: ['A', 'Y']",
        "Conv Relu"},
       {conv + Op("Relu", "A", "B") + Op("Sum", "A,B", "Y"), "Conv Relu Sum"},
       {conv + Op("Sum", "A,A", "Y"), "Conv Sum"},
       {conv + Op("Sum", "A,Z,Z", "Y"), "Conv Sum"},
       {conv + Op("Add", "A,planes", "Y"), "Conv Add"},
       {conv + Op("Relu", "A", "B") + Op("Sum", "B,Z", "Y"), "Conv Sum"},
       {conv + Op("Clip", "A", "Y", "min=0.0 max=1.0"), "Conv Clip"},
       {conv + Op("Relu", "X", "X") + Op("Sum", "A,X", "Y"), "Conv Relu Sum"},
       {conv + Op("Sum", "A,Z", "Z"), "Conv Sum"}});
}

TEST(ChannelsLastTest, ConvertsOnlyAtTheEdges) {
  const std::string text =
      Conv("X,W,b", "A") + Bn("A", "A") + Op("PRelu", "A,scale", "A") +
      Op("LRN", "A", "B", "size=3 alpha=0.5 beta=0.7") +
      Op("Mul", "B,scale", "B", "broadcast=1 axis_str=C") +
      Op("Add", "B,row", "B") + Op("Concat", "A,B", "C,widths") +
      Op("ChannelShuffle", "C", "D", "group=2") + Op("Split", "D", "P,Q") +
      Op("Concat", "P,Q", "R", "axis=-2") +
      Op("ResizeNearest", "R", "S", "width_scale=2.0") +
      Op("ConvTranspose", "S,G", "T", "kernel=3 group=2") +
      Op("MaxPool", "T", "U", "kernels=[3:2]") +
      Op("Dropout", "U", "U,mask", "is_test=1") +
      Op("AveragePool", "U", "M", "global_pooling=1") +
      Op("FC", "M,F,row", "Y");
  EXPECT_EQ(Optimized(Sample(text), kLayout),
            "NCHW2NHWC " + TypesOf(ParseNet(text)));
}

TEST(ChannelsLastTest, RestoresTheOrderWhereItShows) {
  const std::string conv = Conv("X,W", "A");
  ExpectRewrites(
      kLayout,
      {{conv + Conv("A,W", "Y") + "external_output: ['A', 'Y']",
        "NCHW2NHWC Conv NHWC2NCHW Conv NHWC2NCHW"},
       {conv + Op("Flatten", "A", "Y"), "NCHW2NHWC Conv NHWC2NCHW Flatten"},
       {conv + Op("Concat", "A,A", "Y", "axis=1 add_axis=1"),
        "NCHW2NHWC Conv NHWC2NCHW Concat"},
       {conv + Op("Sum", "A,X,Z", "Y"),
        "NCHW2NHWC Conv NCHW2NHWC Sum NHWC2NCHW"},
       // An input that is overwritten is converted again.
       {conv + Op("Tanh", "X", "X") + Conv("X,W,b,A", "Y"),
        "NCHW2NHWC Conv Tanh NCHW2NHWC Conv NHWC2NCHW"},
       {conv + Op("Relu", "A", "X"), "NCHW2NHWC Conv Relu NHWC2NCHW"},
       {Conv("X,W", "Y", "force_algo_fwd=1"), "Conv"}});
  EXPECT_EQ(Optimized(Sample(conv), kLayout, {"W"}), "Conv");
  SampleNet unbatched = Sample(conv);
  unbatched.shapes["X"] = {4, 5, 3};
  EXPECT_EQ(Optimized(unbatched, {}), "Conv");
}

TEST(PrecisionTest, LowersLayersButKeepsTheInterface) {
  const std::string text =
      Op("Scale", "X", "S", "scale=0.25") + Conv("S,W,b", "A") + Bn("A", "A") +
      Op("Sum", "A,Z", "A") + Op("AveragePool", "A", "M", "global_pooling=1") +
      Op("FC", "M,F,row", "L") + Op("Softmax", "L", "Y") +
      "external_output: ['A', 'Y']";
  for (const DataType type : {DataType::kFloat16, DataType::kBFloat16}) {
    ExpectRewrites({.fold = false,
                    .fuse = false,
                    .precision = type,
                    .channels_last = false},
                   {{text,
                     "Scale Cast Conv SpatialBN Cast Sum Cast AveragePool FC "
                     "Cast Softmax"}},
                   8 * UnitRoundoff(type));
  }
}

TEST(PrecisionTest, LeavesALayerWhoseFilterWouldUnderflow) {
  const OptimizeOptions half = {.precision = DataType::kFloat16,
                                .channels_last = false};
  const SampleNet conv = Sample(Conv("X,W,b", "Y"));
  EXPECT_EQ(WithOneChannelScaled(conv, "W", 36, 1e-6, half), "Conv");
  // Neither a few small weights in each channel nor a small bias matter.
  EXPECT_EQ(WithOneChannelScaled(conv, "W", 9, 1e-6, half), "Cast Conv Cast");
  EXPECT_EQ(WithOneChannelScaled(conv, "b", 1, 1e-6, half), "Cast Conv Cast");
  const SampleNet transposed =
      Sample(Op("ConvTranspose", "X,W", "Y", "kernel=3"));
  EXPECT_EQ(WithOneChannelScaled(transposed, "W", 9, 1e-6, half),
            "ConvTranspose");
}

TEST(PrecisionTest, RefusesWhatDoesNotFit) {
  const SampleNet sample = Sample(Conv("X,W,b", "Y"));
  Workspace blobs = sample.Inputs();
  blobs.GetOrCreate("b").mutable_data<float>()[3] = 70000;
  const auto lower = [&](DataType type) {
    return OptimizeNet(BuiltinRegistry(), sample.Def(), blobs, {},
                       {.precision = type});
  };
  EXPECT_ERROR(lower(DataType::kFloat16), "'b' holds 70000");
  EXPECT_OK(lower(DataType::kBFloat16));
  EXPECT_ERROR(lower(DataType::kInt8), "expected float16 or bfloat16");
}

TEST(OptimizeTest, AnOutsideOperatorTakesPartByItsTraits) {
  Traits doubles = ElementwiseTraits();
  doubles.channel_affine = [](const ChannelAffineQuery&) {
    return std::optional(ChannelAffine{.scale = {2}});
  };
  const std::pair<TraitsRule, std::string> cases[] = {
      {nullptr, "Cast NCHW2NHWC Conv NHWC2NCHW Cast Mine"},
      {Always(ElementwiseTraits()), "Cast NCHW2NHWC Conv Mine NHWC2NCHW Cast"},
      {Always(doubles), "Cast NCHW2NHWC Conv NHWC2NCHW Cast"},
      {Always({.activation = "silu"}), "Cast NCHW2NHWC Conv NHWC2NCHW Cast"}};
  for (const auto& [traits, types] : cases) {
    Registry registry;
    ASSERT_OK(RegisterBuiltinOperators(registry));
    ASSERT_OK(registry.AddSchema(
        {.type = "Mine",
         .inputs = {{"X"}},
         .outputs = {{"Y"}},
         .infer = [](auto&, const TensorSpecs& inputs) { return inputs; },
         .traits = traits}));
    const SampleNet sample = Sample(Conv("X,W", "A") + Op("Mine", "A", "Y"));
    ASSERT_OK_AND_ASSIGN(const OptimizedNet result,
                         OptimizeNet(registry, sample.Def(), sample.Inputs(),
                                     {}, {.precision = DataType::kFloat16}));
    EXPECT_EQ(TypesOf(result.net), types);
  }
}

TEST(OptimizeTest, LeavesTypesThatHaveOtherEngines) {
  Registry registry;
  ASSERT_OK(RegisterBuiltinOperators(registry));
  ASSERT_OK(registry.AddOperator(
      "Relu", DeviceType::kCpu,
      [](const Arguments&) { return Unsupported("not this one"); }, "OTHER"));
  const SampleNet sample = Sample(Conv("X,W", "A") + Op("Relu", "A", "Y"));
  ASSERT_OK_AND_ASSIGN(
      const OptimizedNet result,
      OptimizeNet(registry, sample.Def(), sample.Inputs(), {}, kFuse));
  EXPECT_EQ(TypesOf(result.net), "Conv Relu");
}

TEST(TrainingNormsTest, TakeOverTheSumAndTheActivation) {
  const auto norm = [](const std::string& input, const std::string& output,
                       const std::string& running = "mean,var") {
    return Op("SpatialBN", StrCat(input, ",scale,shift,", running),
              StrCat(output, ",", running, ",", output, "_m,", output, "_v"),
              "is_test=0 momentum=0.7 epsilon=0.1 order=NHWC");
  };
  const auto fused = [](const std::string& text, int64_t channels = 8) {
    SampleNet sample = {
        text + "external_output: 'Y'",
        {{"X", {2, 5, 3, channels}}, {"Z", {2, 5, 3, channels}}},
        DataType::kFloat16};
    for (const char* blob : {"scale", "shift", "mean", "var", "m", "v"}) {
      sample.shapes[blob] = {channels};
    }
    return Optimized(
        sample, {.fold = false, .fuse = false, .fuse_training_norms = true},
        {"X", "Z"}, 4e-3);
  };
  const std::string both = "FusedNorm UpdateRunningStatistics";
  const std::string sum = Op("Sum", "A,B", "C");
  EXPECT_EQ(fused(norm("X", "A") + Op("Relu", "A", "Y")), both);
  EXPECT_EQ(fused(norm("X", "A") + norm("Z", "B", "m,v") + sum +
                  Op("Relu", "C", "Y")),
            both + " " + both);
  // The residual is made after the norm, and no gate's slope follows from Y.
  EXPECT_EQ(fused(norm("X", "A") + Op("Tanh", "Z", "B") + sum +
                  Op("Swish", "C", "Y")),
            "Tanh " + both + " Swish");
  // The first one's update is read, and the second's comes after it.
  EXPECT_EQ(fused(norm("X", "A") + norm("Z", "B") + Op("Sum", "A,B", "Y")),
            "SpatialBN " + both);
  EXPECT_EQ(fused(norm("X", "Y"), 4), "SpatialBN");
}

TEST(NormSumsTest, AResidualsGradientFeedsTheBlockBefore) {
  const std::string layer = "order=NHWC kernel=3 pad=1";
  const std::string norm = "epsilon=0.1 activation=relu";
  const std::string summed = norm + " has_residual=1";
  const auto moved = [&](const std::string& result) {
    const Shape image = {2, 5, 3, 8};
    return Optimized(
        {Op("FusedNorm", "X,scale,shift,Z", "A,S1,W1", norm) +
             Op("Conv", "A,Q", "T", layer) +
             Op("FusedNorm", "T,scale,shift,A", "B,S2,W2", norm) +
             Op("ConvGradient", "B,Q,Z", "dF2,dB", layer + " no_bias=1") +
             Op("FusedNormGradient", "T,scale,S2,dB," + result,
                "dT,s2,b2,W3,dA1", summed) +
             Op("ConvGradient", "A,Q,dT", "dF1,dA2", layer + " no_bias=1") +
             Op("Sum", "dA2,dA1", "dA") +
             Op("FusedNormGradient", "X,scale,S1,dA,A", "Y,s1,b1,W4,dZ",
                summed) +
             "external_output: ['Y', 'dZ', 'dF1', 's1', 'b1']",
         {{"X", image},
          {"Z", image},
          {"Q", {8, 3, 3, 8}},
          {"scale", {8}},
          {"shift", {8}}},
         DataType::kFloat16},
        {.only_to_run = true}, {"X", "Z"}, 4e-3);
  };
  const std::string forward = "FusedNorm FusedConv FusedNorm ";
  const std::string fused = "FusedConvGradient FusedNormGradient";
  EXPECT_EQ(moved("B"), forward + fused + " " + fused);
  // Its slope is not that of the convolution's input.
  EXPECT_EQ(moved("Z"), forward + "ConvGradient FusedNormGradient " + fused);
}

TEST(NormSumsTest, MoveToTheConvolutionsBesideTheNorm) {
  const auto moved = [](const std::string& filter,
                        const std::string& activation,
                        const std::string& between, const std::string& gradient,
                        const std::string& input = "N") {
    const std::string layer =
        filter == "P" ? "order=NHWC kernel=1" : "order=NHWC kernel=3 pad=1";
    const std::string norm = "epsilon=0.1 activation=" + activation;
    const Shape image = {2, 5, 3, 8};
    return Optimized({Op("Conv", "X,P", "T", "order=NHWC kernel=1") +
                          Op("FusedNorm", "T,scale,shift", "N,S,W", norm) +
                          Op("ConvGradient", StrCat(input, ",", filter, ",Z"),
                             "dF,dN", layer + " no_bias=1") +
                          between +
                          Op("FusedNormGradient", "T,scale,S," + gradient,
                             "Y,dS,dB,W2", norm) +
                          "external_output: 'Y' external_output: 'dF'",
                      {{"X", image},
                       {"Z", image},
                       {"P", {8, 1, 1, 8}},
                       {"Q", {8, 3, 3, 8}},
                       {"scale", {8}},
                       {"shift", {8}}},
                      DataType::kFloat16},
                     {.only_to_run = true}, {"X", "Z"}, 4e-3);
  };
  const std::string both =
      "FusedConv FusedNorm FusedConvGradient FusedNormGradient";
  const std::string forward = "FusedConv FusedNorm ConvGradient ";
  const std::string sum = Op("Sum", "dN,X", "total");
  for (const char* activation : {"identity", "relu", "relu6", "leaky_relu"}) {
    EXPECT_EQ(moved("P", activation, "", "dN"), both);
    EXPECT_EQ(moved("Q", activation, sum, "total"), both);
  }
  // It would not pay, no slope follows from the result, and X is another.
  EXPECT_EQ(moved("Q", "relu", "", "dN"), forward + "FusedNormGradient");
  EXPECT_EQ(moved("P", "silu", "", "dN"), forward + "FusedNormGradient");
  EXPECT_EQ(moved("P", "relu", "", "dN", "X"), forward + "FusedNormGradient");
  // The other term comes too late, or dX has another reader.
  EXPECT_EQ(
      moved("P", "relu",
            Op("Tanh", "X", "late") + Op("Sum", "dN,late", "total"), "total"),
      forward + "Tanh Sum FusedNormGradient");
  EXPECT_EQ(moved("P", "relu", Op("Sum", "dN,dN", "total"), "total"),
            forward + "Sum FusedNormGradient");
}

}  // namespace
}  // namespace portafilter
