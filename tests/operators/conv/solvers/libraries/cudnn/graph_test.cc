// cuDNN checks descriptors without a GPU.
#include "operators/conv/solvers/libraries/cudnn/graph.h"

#include "core/cuda/cudnn_library.h"
#include "operators/conv/solvers/libraries/cudnn/dimensions.h"
#include "operators/conv/solvers/libraries/cudnn/engine.h"
#include "tests/support/conv_reference.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

class CudnnGraphTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!LoadCudnn().ok()) GTEST_SKIP() << LoadCudnn();
  }
};

TEST_F(CudnnGraphTest, AcceptsEveryPassThatWeDescribe) {
  int described = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    Random random(seed);
    ConvProblem problem = RandomProblem(random);
    problem =
        problem.wgrad ? problem.OnlyFilterGradient() : problem.OnlyDataPass();
    if (problem.pass_count() == 0 || !CanDescribe(problem.activation) ||
        !CheckCudnnPadding(problem.geometry, false).ok()) {
      continue;
    }
    ++described;
    EXPECT_OK(DescribeOperations(problem, problem.type == DataType::kFloat64
                                              ? problem.type
                                              : DataType::kFloat32))
        << problem;
  }
  EXPECT_GT(described, 500);
}

TEST_F(CudnnGraphTest, AFailureGivesTheCallAndTheReason) {
  // The check of the padding is skipped on purpose.
  const Status status =
      DescribeOperations(*ParseProblem("fprop f32 nchw i8 o6 p-1"),
                         DataType::kFloat32)
          .status();
  EXPECT_ERROR(status, "cudnnBackend");
  EXPECT_ERROR(status, "CUDNN_STATUS_BAD_PARAM");
  EXPECT_ERROR(status, "(");
}

TEST(CudnnDimensionsTest, PassesEachOrderAsItIs) {
  using Ints = std::vector<int64_t>;
  const std::string sizes = " n2 c6 k4 g2 i10 o5 f3 s2 p1";
  const CudnnDimensions last =
      DimensionsOf(*ParseProblem("fprop f16 nhwc" + sizes));
  EXPECT_EQ(last.x.sizes, (Ints{2, 6, 1, 10}));
  EXPECT_EQ(last.x.strides, (Ints{60, 1, 60, 6}));
  EXPECT_EQ(last.w.sizes, (Ints{4, 3, 1, 3}));
  EXPECT_EQ(last.tail_pads, (Ints{0, 1}));
  EXPECT_EQ(DimensionsOf(*ParseProblem("fprop f16 nchw" + sizes)).x.strides,
            (Ints{60, 10, 10, 1}));
}

TEST(CudnnVersionTest, NamesAnUnsupportedOne) {
  EXPECT_OK(CheckCudnnVersion(91900));
  EXPECT_ERROR(CheckCudnnVersion(90100), "cuDNN 9.1.0 is not supported");
  EXPECT_ERROR(CheckCudnnVersion(100000), "cuDNN 10.0.0 is not supported");
}

TEST(EngineSettingTest, ParsesBackAndRefusesAnythingElse) {
  ASSERT_OK_AND_ASSIGN(const EngineSetting setting,
                       ParseEngineSetting("e28/2=1/14=-3"));
  EXPECT_EQ(setting.index, 28);
  EXPECT_EQ(setting.knobs, (std::map<int, int64_t>{{2, 1}, {14, -3}}));
  for (const char* text : {"", "e", "x1", "e1/2", "e1/2=x", "e1//"}) {
    EXPECT_ERROR(ParseEngineSetting(text), "names no cuDNN engine");
  }
}

}  // namespace
}  // namespace portafilter
