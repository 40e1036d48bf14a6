#include "operators/conv/solvers/kernels/depthwise_nhwc/depthwise_nhwc.h"

#include <string>
#include <utility>

#include "operators/conv/verify/exact_check.h"
#include "tests/support/solver_rig.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

class DepthwiseNhwcTest : public SolverTest {};

ConvProblem DrawProblem(Random& random) {
  ConvProblem problem = RandomProblem(random);
  problem.order = Order::kNhwc;
  ConvGeometry& g = problem.geometry;
  const int64_t channels = random.Pick({2, 4, 6, 8, 20, 36});
  g = {random.Between(1, 3), channels, channels, channels};
  const int64_t kernel = random.Pick({3, 3, 5, 7});
  const int64_t stride = random.Between(1, 2);
  for (const int axis : {1, 2}) {
    g.axes[axis] =
        MakeAxis(random.Between(kernel, 21), kernel, stride, 1,
                 random.Between(0, kernel), random.Between(0, kernel));
  }
  RandomizePasses(random, problem);
  return problem;
}

TEST_F(DepthwiseNhwcTest, RandomProblems) {
  CheckRandomProblems(DepthwiseNhwcSolver(), 60, DrawProblem);
}

TEST_F(DepthwiseNhwcTest, PlanesSmallerThanTheKernelAndTallerThanABand) {
  for (const char* problem :
       {"fprop+bias+relu6 f16 nhwc n2 c8 k8 g8 i1x2 o1x2 f3x3 p1x1",
        "dgrad bf16 nhwc n2 c6 k6 g6 i2x3 o2x3 f7x7 p3x3",
        "fprop+bias f32 nhwc n2 c4 k4 g4 i139x5 o70x3 f5x5 s2x2 p2x2"}) {
    EXPECT_TRUE(Solves(DepthwiseNhwcSolver(), problem)) << problem;
  }
}

class NoInnerProblems final : public InnerPlanner {
  StatusOr<ConvPlan> Plan(const ConvProblem& /*problem*/,
                          size_t /*reserved*/) override {
    return InternalError("a kernel has no inner problem");
  }
};

TEST_F(DepthwiseNhwcTest, StatisticsPassTheCheck) {
  const ConvSolver& solver = DepthwiseNhwcSolver();
  for (int seed = 0, left = rig::IsEmulated() ? 12 : 200; left > 0; ++seed) {
    Random random(seed);
    ConvProblem problem = DrawProblem(random);
    problem.statistics = true;
    const ConvRequest request = *rig::MakeRequest(problem, RigPolicy());
    if (!solver.CheckApplicable(request).ok()) continue;
    --left;
    ASSERT_OK_AND_ASSIGN(ExactCheck check,
                         ExactCheck::Create({rig::MemoryDevice()}, request));
    ASSERT_OK_AND_ASSIGN(const auto candidates, solver.Candidates(request));
    for (const Candidate& candidate : candidates) {
      NoInnerProblems inner;
      EXPECT_OK(check.Verify(*solver.Build(request, candidate.config, inner)))
          << problem << " " << candidate.config;
    }
  }
}

TEST_F(DepthwiseNhwcTest, NeedsNoTensorCores) {
  ConvPolicy policy = RigPolicy();
  policy.tensor_cores = false;
  EXPECT_TRUE(Solves(DepthwiseNhwcSolver(),
                     "fprop f32 nhwc n2 c8 k8 g8 i9x9 o9x9 f3x3 p1x1", policy));
}

TEST_F(DepthwiseNhwcTest, SaysWhyItRefuses) {
  for (const auto& [problem, reason] :
       {std::pair("fprop f16 nchw n1 c8 k8 g8 i9x9 o7x7 f3x3", "NHWC"),
        std::pair("fprop f16 nhwc n1 c6 k6 g6 i9x9 o7x7 f3x3", "vectors"),
        std::pair("fprop f16 nhwc n1 c8 k8 g8 i9x9 o7x5 f3x5", "square"),
        std::pair("dgrad f16 nhwc n1 c8 k8 g8 i9x9 o4x4 f3x3 s2x2", "stride"),
        std::pair("fprop f16 nhwc n1 c8 k8 g8 i9x9 o1x1 f9x9", "size")}) {
    const std::string message =
        Solves(DepthwiseNhwcSolver(), problem).message();
    EXPECT_NE(message.find(reason), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace portafilter
