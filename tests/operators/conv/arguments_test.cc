// Arguments, shape errors and gradient makers. None of it needs a device.
#include <memory>

#include "core/gradient.h"
#include "operators/conv/floor.h"
#include "operators/conv/shapes.h"
#include "proto/net.pb.h"
#include "tests/support/conv_reference.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

StatusOr<ConvSettings> Settings(const std::string& args, ConvKind kind = {},
                                const std::string& outputs = "") {
  const std::string type = StrCat("Conv", kind.transposed ? "Transpose" : "",
                                  kind.gradient ? "Gradient" : "");
  const std::string usual = kind.gradient ? "dW,db,dX" : "Y";
  const auto def = std::make_shared<const OperatorDef>(
      ParseNet(Op(type, "X,W,other", outputs.empty() ? usual : outputs, args))
          .op(0));
  PF_ASSIGN_OR_RETURN(const Schema* schema, BuiltinRegistry().FindSchema(type));
  PF_ASSIGN_OR_RETURN(const Arguments parsed, CheckDefinition(*schema, def));
  return ParseConvSettings(parsed, kind);
}

Status Infer(const std::string& args, const std::vector<Shape>& shapes,
             ConvKind kind = {}) {
  PF_ASSIGN_OR_RETURN(const ConvSettings settings, Settings(args, kind));
  TensorSpecs inputs;
  for (const Shape& shape : shapes) inputs.push_back({.shape = shape});
  return InferConv(settings, inputs).status();
}

constexpr ConvKind kTranspose = {.transposed = true};
constexpr ConvKind kGradient = {.gradient = true};

TEST(ConvArgumentsTest, ListBeatsScalarBeatsPerAxis) {
  EXPECT_EQ(Settings("kernel=3 strides=[2:1] stride=5")->window.stride,
            (Shape{2, 1}));
  EXPECT_EQ(Settings("kernel=3 strides=[2] stride=5")->window.stride,
            (Shape{2, 5}));
  EXPECT_EQ(Settings("kernel=3 stride=5 stride_h=1 stride_w=2")->window.stride,
            (Shape{5, 5}));
  EXPECT_EQ(Settings("kernel=3 stride_h=2")->window.stride, (Shape{1, 1}));
  const Window window =
      Settings("kernel_h=1 kernel_w=2 pad_t=1 pad_l=2 pad_b=3 pad_r=4")->window;
  EXPECT_EQ(window.kernel, (Shape{1, 2}));
  EXPECT_EQ(window.pad_head, (Shape{1, 2}));
  EXPECT_EQ(window.pad_tail, (Shape{3, 4}));
}

TEST(ConvArgumentsTest, AnUnknownSolverIsRefusedOnAnyDevice) {
  EXPECT_OK(Settings("kernel=1 solver=warpgroup"));
  EXPECT_ERROR(Settings("kernel=1 solver=warpgrop"), "no solver 'warpgrop'");
}

TEST(ConvArgumentsTest, ForcesAlgorithmsByNumberOrName) {
  using Forced = std::array<int, 3>;
  EXPECT_EQ(Settings("kernel=1 force_algo=[5:-1:3]")->policy.forced,
            (Forced{5, -1, 3}));
  EXPECT_EQ(Settings("kernel=1 force_algo_fwd=FFT_TILING force_algo_wgrad="
                     "fft_tiling force_algo_dgrad=FFT_TILING")
                ->policy.forced,
            (Forced{5, 6, 3}));
  EXPECT_EQ(Settings("kernel=1 force_algo_fwd=CUDNN_CONVOLUTION_FWD_ALGO_GEMM "
                     "force_algo_dgrad=CUDNN_CONVOLUTION_BWD_DATA_ALGO_1")
                ->policy.forced,
            (Forced{2, -1, 1}));
}

TEST(ConvArgumentsTest, ForcingOverridesOnlyTheDefaultLimit) {
  EXPECT_EQ(Settings("kernel=1")->policy.effective_limit(), 64U << 20);
  EXPECT_EQ(Settings("kernel=1 force_algo_fwd=4")->policy.effective_limit(),
            kNoLimit);
  EXPECT_EQ(Settings("kernel=1 force_algo_fwd=4 ws_nbytes_limit=0")
                ->policy.effective_limit(),
            0U);
  EXPECT_EQ(Settings("kernel=1 ws_nbytes_limit=-1")->policy.effective_limit(),
            kNoLimit);
}

TEST(ConvArgumentsTest, BadArgumentsAreNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {"stride=1", "kernel size is missing"},
      {"kernel=0", "each kernel"},
      {"kernels=[1:1:1:1]", "1 to 3"},
      {"kernels=[3:3] kernel_h=3 kernel_w=3", "not both"},
      {"kernels=[3:3:3] stride=2", "'stride' serves 2D only"},
      {"kernel=3 pads=[1:1]", "needs 4 values in 'pads'"},
      {"kernel=3 pad=-1", "each pad"},
      {"kernel=3 dilation=0", "each dilation"},
      {"kernel=3 pad=0 legacy_pad=2", "pads cannot be given"},
      {"kernel=3 legacy_pad=4", "legacy_pad"},
      {"kernel=3 order=CHWN", "expected NCHW or NHWC"},
      {"kernel=3 group=0", "'group' is 0"},
      {"kernel=3 activation=mish", "expected one of identity"},
      {"kernel=3 deterministic=1 exhaustive_search=1", "exclude each other"},
      {"kernel=3 force_algo=[0:0:0] force_algo_fwd=1", "not both"},
      {"kernel=3 force_algo=[0:0]", "expected 3"},
      {"kernel=3 force_algo_fwd=8", "no algorithm 8"},
      {"kernel=3 force_algo_fwd=ALGO_1", "0 IMPLICIT_GEMM"},
      {"kernel=3 ws_nbytes_limit=-2", "ws_nbytes_limit"},
      {"kernel=3 cudnn_state=4", "expected 0 to 3"},
  };
  for (const auto& [args, words] : cases) EXPECT_ERROR(Settings(args), words);
  EXPECT_ERROR(Settings("kernel=3 stride=2 adj=3", kTranspose), "'adj' is 3");
  EXPECT_OK(Settings("kernel=3 dilation=4 adj=3", kTranspose));
  EXPECT_ERROR(Settings("kernel=3 legacy_pad=3", kTranspose), "legacy_pad");
  EXPECT_ERROR(Settings("kernel=3 no_bias=1", kGradient), "no_bias=1");
  EXPECT_ERROR(Settings("kernel=3", kGradient, "dW"), "no_bias=0");
  EXPECT_ERROR(Settings("kernel=3 activation=relu", kGradient),
               "gradient maker");
  EXPECT_ERROR(Settings("kernel=3", {}, "X"), "in place");
}

TEST(ConvShapesTest, BadShapesAreNamed) {
  EXPECT_OK(Infer("kernel=3", {{1, 4, 5, 5}, {6, 4, 3, 3}, {6}}));
  EXPECT_ERROR(Infer("kernel=3", {{1, 4, 5, 5}, {6, 4, 3, 3}, {5}}), "bias");
  EXPECT_ERROR(Infer("kernel=3", {{1, 4, 5, 5}, {6, 3, 3, 3}}),
               "filter has 3 input channels");
  EXPECT_ERROR(Infer("kernel=2", {{1, 4, 5, 5}, {6, 4, 3, 3}}),
               "kernel argument");
  EXPECT_ERROR(Infer("kernel=3 group=4", {{1, 4, 5, 5}, {6, 1, 3, 3}}),
               "does not divide the 6 filters");
  EXPECT_ERROR(Infer("kernel=3", {{1, 4, 2, 5}, {6, 4, 3, 3}}), "padded input");
  EXPECT_ERROR(Infer("kernel=3", {{4, 5}, {6, 4, 3, 3}}), "input has 2 axes");
  EXPECT_ERROR(
      Infer("kernel=3", {{1, 4, 5, 5}, {6, 4, 3, 3}, {1, 6, 5, 5}}, kGradient),
      "[1, 6, 3, 3]");
  EXPECT_ERROR(
      Infer("kernel=1 pad=3", {{1, 4, 5, 5}, {4, 6, 1, 1}}, kTranspose),
      "pads crop");
  EXPECT_ERROR(Infer("kernel=1 stride=1000000000",
                     {{1, 1, 5000, 5000}, {1, 1, 1, 1}}, kTranspose),
               "limit");
  EXPECT_ERROR(
      InferConv(*Settings("kernels=[1]"),
                {{DataType::kFloat64, {1, 1, 1}}, {.shape = {1, 1, 1}}}),
      "the input is float64 but the filter is float32");
}

// "Type(inputs)->(outputs)" for each operator of the gradient.
std::string GradientOf(const std::string& op) {
  NetDef net;
  EXPECT_OK(AppendGradient(BuiltinRegistry(), ParseNet(op).op(0), net));
  std::string text;
  for (const OperatorDef& def : net.op()) {
    text += StrCat(def.type(), "(", StrJoin(def.input(), ","), ")->(",
                   StrJoin(def.output(), ","), ")");
  }
  return text;
}

TEST(ConvGradientMakerTest, EmitsEveryArity) {
  EXPECT_EQ(GradientOf(Op("Conv3D", "X,W,b", "Y", "kernels=[1:1:1]")),
            "Conv3DGradient(X,W,Y_grad)->(W_grad,b_grad,X_grad)");
  EXPECT_EQ(GradientOf(Op("ConvTranspose", "X,W", "Y", "kernel=1")),
            "ConvTransposeGradient(X,W,Y_grad)->(W_grad,X_grad)");
  EXPECT_EQ(
      GradientOf(Op("Conv", "X,W,b", "Y", "kernel=1 no_gradient_to_input=1")),
      "ConvGradient(X,W,Y_grad)->(W_grad,b_grad)");
  EXPECT_EQ(
      GradientOf(Op("Conv", "X,W", "Y", "kernel=1 no_gradient_to_filter=1")),
      "ConvGradient(X,W,Y_grad)->(X_grad)");
  EXPECT_EQ(GradientOf(Op("Conv", "X,W", "Y",
                          "kernel=1 no_gradient_to_filter=1 "
                          "no_gradient_to_input=1")),
            "");
}

TEST(ConvProblemTest, TextParsesBack) {
  for (int seed = 0; seed < 500; ++seed) {
    Random random(seed);
    const ConvProblem problem = RandomProblem(random);
    ASSERT_OK_AND_ASSIGN(const ConvProblem parsed,
                         ParseProblem(ToString(problem)));
    EXPECT_EQ(parsed, problem);
  }
}

TEST(ConvProblemTest, BadTextIsRefused) {
  EXPECT_ERROR(ParseProblem("fprop f32"), "expected the passes");
  EXPECT_ERROR(ParseProblem("sideways f32 nchw"), "unknown pass");
  EXPECT_ERROR(ParseProblem("bias f32 nchw"), "a pass is missing");
  EXPECT_ERROR(ParseProblem("fprop f8 nchw"), "unknown type");
  EXPECT_ERROR(ParseProblem("fprop f32 nchw q3"), "bad field 'q3'");
  EXPECT_ERROR(ParseProblem("fprop f32 nchw c3 g2"), "g must divide");
  EXPECT_ERROR(ParseProblem("fprop f32 nchw s0"), "at least 1");
  EXPECT_ERROR(ParseProblem("fprop f32 nchw i9999999x9999999x9999999"),
               "limit");
}

TEST(ConvProblemTest, OnlyAShortLayerKeepsALargePackedFilter) {
  const auto keeps = [](const char* rest, size_t bytes) {
    return KeepsPackedFilter(
        *ParseProblem(StrCat("fprop f16 nhwc c256 k256 i64 o64 f9 p4 ", rest)),
        bytes);
  };
  EXPECT_TRUE(keeps("n1 constant_filter", 1 << 20));
  EXPECT_FALSE(keeps("n1000 constant_filter", 1 << 20));
  EXPECT_TRUE(keeps("n1000 constant_filter", 1 << 16));
  EXPECT_FALSE(keeps("n1", 1 << 16));
}

TEST(ConvProblemTest, FloorIsTheLargerOfArithmeticAndTraffic) {
  const std::string layer = " f16 nhwc n100 c100 k100 i1000 o1000";
  EXPECT_NEAR(FloorMicroseconds(*ParseProblem("fprop" + layer)), 13.34, 0.01);
  EXPECT_NEAR(FloorMicroseconds(*ParseProblem("dgrad+wgrad" + layer)), 20.01,
              0.01);
  EXPECT_NEAR(FloorMicroseconds(*ParseProblem("fprop" + layer + " f399")), 1000,
              0.01);
}

}  // namespace
}  // namespace portafilter
