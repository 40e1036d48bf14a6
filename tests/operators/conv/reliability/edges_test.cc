// Sizes at which grids, 32-bit indices and cuDNN's engines give out.
#include <string>
#include <vector>

#include "core/cuda/check.h"
#include "core/cuda/runtime.h"
#include "tests/operators/conv/reliability/gpu_job.h"
#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

constexpr const char* kPasses[] = {"fprop+bias", "dgrad", "wgrad+sum_y"};

class ConvEdgesTest : public GpuTest {};

Status CheckProblem(const std::string& text, GpuConv& conv) {
  PF_ASSIGN_OR_RETURN(const ConvProblem problem, ParseProblem(text));
  PF_ASSIGN_OR_RETURN(const GpuJob job, GpuJob::Create(problem));
  return job.RunAndCheck(conv);
}

// Runs the rule's plan, and that of each kernel of ours that takes the problem.
// Returns how many of those did.
int CheckEveryKernel(const GpuJob& job) {
  GpuConv by_rule({});
  EXPECT_OK(job.RunAndCheck(by_rule));
  int ran = 0;
  for (const ConvSolver* solver : GpuSelector().planner().solvers()) {
    if (solver->role() != ConvSolver::Role::kKernel ||
        solver->name() == "cudnn") {
      continue;
    }
    GpuConv forced({.solver = std::string(solver->name())});
    if (!forced.Prepare(job.context, job.problem).ok()) continue;
    EXPECT_OK(job.RunAndCheck(forced));
    ++ran;
  }
  return ran;
}

// A grid's second and third dimensions end there.
TEST_F(ConvEdgesTest, CountsAbove65535) {
  int ran = 0;
  for (const char* sizes :
       {"n65601 c3 k8 i4x4 o4x4 f3x3 p1x1",
        "n65601 c2 k2 g2 i4x4 o4x4 f3x3 p1x1",
        "n2 c65600 k8 i2x2 o2x2",  //
        "n2 c8 k65600 i2x2 o2x2", "n2 c65600 k65600 g65600 i4x4 o4x4 f3x3 p1x1",
        "n1 c8 k8 i65601x2 o65601x2 f3x3 p1x1"}) {
    for (const char* form : {"f32 nchw", "f16 nchw", "bf16 nhwc"}) {
      for (const char* pass : kPasses) {
        ASSERT_OK_AND_ASSIGN(const ConvProblem problem,
                             ParseProblem(StrCat(pass, " ", form, " ", sizes)));
        ASSERT_OK_AND_ASSIGN(const GpuJob job, GpuJob::Create(problem));
        ran += CheckEveryKernel(job);
      }
    }
  }
  EXPECT_GT(ran, 30);
}

// Some versions of cuDNN have no engine for it.
TEST_F(ConvEdgesTest, ALayerOf209ChannelsRuns) {
  GpuConv conv({});
  for (const char* type : {"f32", "f64", "f16", "bf16"}) {
    for (const char* order : {"nchw", "nhwc"}) {
      for (const char* pass : kPasses) {
        EXPECT_OK(CheckProblem(StrCat(pass, " ", type, " ", order,
                                      " n1 c209 k209 i2x2 o1x1 f3x3 s2x2 p1x1"),
                               conv));
      }
    }
  }
}

TEST_F(ConvEdgesTest, ProblemsThatDifferInOneThingShareNoPlan) {
  std::vector<std::shared_ptr<const Selection>> plans;
  const auto expect_new_plan = [&](const char* text, GpuConv& conv) {
    EXPECT_OK(CheckProblem(text, conv));
    ASSERT_OK_AND_ASSIGN(const auto plan,
                         conv.Prepare({Device::Cuda()}, *ParseProblem(text)));
    for (const auto& other : plans) EXPECT_NE(plan, other) << text;
    plans.push_back(plan);
  };
  const char* base = "fprop f16 nhwc n2 c16 k16 i8x8 o4x4 f3x3 s2x2 p1x1";
  GpuConv conv({});
  for (const char* text :
       {base, "fprop f16 nhwc n2 c16 k16 i8x8 o4x4 f3x3 s2x2 p1x0",
        "fprop f16 nchw n2 c16 k16 i8x8 o4x4 f3x3 s2x2 p1x1",
        "fprop bf16 nhwc n2 c16 k16 i8x8 o4x4 f3x3 s2x2 p1x1",
        "fprop f16 nhwc n2 c16 k16 i8x8 o4x4 f3x3 s2x2 p1x1 a2",
        "dgrad f16 nhwc n2 c16 k16 i8x8 o4x4 f3x3 s2x2 p1x1"}) {
    expect_new_plan(text, conv);
  }
  for (const ConvPolicy& policy :
       {ConvPolicy{.deterministic = true}, ConvPolicy{.tensor_cores = false},
        ConvPolicy{.workspace_limit = 0}}) {
    GpuConv other(policy);
    expect_new_plan(base, other);
  }
}

TEST_F(ConvEdgesTest, AnEmptyOrFailedCallLeavesTheNextRight) {
  // An FFT takes no stride.
  GpuConv conv({.forced = {/*FFT*/ 4, kNotForced, kNotForced}});
  const char* good = "fprop f32 nchw n2 c8 k8 i12x12 o12x12 f3x3 p1x1";
  EXPECT_OK(CheckProblem(good, conv));
  EXPECT_ERROR(
      CheckProblem("fprop f32 nchw n2 c8 k8 i12x12 o6x6 f3x3 s2x2 p1x1", conv),
      "FFT");
  EXPECT_OK(CheckProblem(good, conv));
  EXPECT_OK(
      CheckProblem("fprop f32 nchw n0 c8 k8 i12x12 o12x12 f3x3 p1x1", conv));
  EXPECT_OK(CheckProblem(good, conv));
}

// Layers past 2^31 elements or bytes.
class HugeConvTest : public GpuTest {
 protected:
  static void Check(const std::string& layer, const ConvPolicy& policy = {}) {
    constexpr size_t kSpareBytes = size_t{2} << 30;
    ASSERT_OK_AND_ASSIGN(const ConvProblem sizes,
                         ParseProblem("fprop " + layer));
    const size_t needed =
        (sizes.size(Side::kX) + sizes.size(Side::kY)) * SizeOf(sizes.type) +
        kSpareBytes;
    size_t free = 0;
    size_t total = 0;
    ASSERT_OK(PF_CUDA(cudaMemGetInfo, &free, &total));
    if (free < needed) GTEST_SKIP() << "it needs " << FormatBytes(needed);
    GpuConv conv(policy);
    for (const char* pass : kPasses) {
      EXPECT_OK(CheckProblem(StrCat(pass, " ", layer), conv));
    }
  }
};

TEST_F(HugeConvTest, ABatch) {
  Check("bf16 nchw n64 c128 k128 i513x513 o256x256 f3x3 s2x2");
}

TEST_F(HugeConvTest, ABatchWithChannelsLast) {
  Check("bf16 nhwc n64 c128 k128 i513x513 o256x256 f3x3 s2x2");
}

TEST_F(HugeConvTest, OneSample) {
  Check("f16 nchw n1 c514 k1 i2048x2048 o2048x2048 f3x3 p1x1");
}

TEST_F(HugeConvTest, AVolume) {
  Check("bf16 nchw n1 c16 k16 i124x1282x722 o124x1280x720 f1x3x3");
}

// PyTorch avoids cuDNN 9.8 to 9.14 for it.
TEST_F(HugeConvTest, AVolumeOnCudnnWithNoLimit) {
  Check("bf16 nchw n1 c16 k16 i124x1282x722 o124x1280x720 f1x3x3",
        {.workspace_limit = kNoLimit, .solver = "cudnn"});
}

TEST_F(HugeConvTest, AVolumeWithChannelsLast) {
  Check("bf16 nhwc n1 c16 k16 i124x1282x722 o124x1280x720 f1x3x3");
}

}  // namespace
}  // namespace portafilter
