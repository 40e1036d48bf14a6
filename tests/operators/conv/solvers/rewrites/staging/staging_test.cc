#include "operators/conv/solvers/rewrites/batch_split.h"
#include "operators/conv/solvers/rewrites/staging/via_nchw.h"
#include "operators/conv/solvers/rewrites/staging/via_nhwc.h"
#include "tests/support/solver_rig.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

class StagingTest : public SolverTest {};

TEST_F(StagingTest, ViaNhwc) {
  CheckRandomProblems(ViaNhwcSolver(), 120, RandomProblem);
}

// Several tiles each way, with and without whole vectors of positions.
TEST_F(StagingTest, ViaNhwcOnManyTiles) {
  CheckRandomProblems(ViaNhwcSolver(), 30, [](Random& random) {
    ConvProblem problem = RandomProblem(random);
    const int64_t wide = random.Pick({32, 64, 70, 96, 136});
    const bool wide_x = random.OneIn(2);
    const int64_t stride = random.Between(1, 2);
    problem.geometry = {3, wide_x ? wide : 5, wide_x ? 5 : wide};
    for (const int axis : {1, 2}) {
      problem.geometry.axes[axis] =
          MakeAxis(random.Pick({8, 16, 13}), 2 + stride, stride, 1, 1, 1);
    }
    return problem;
  });
}

TEST_F(StagingTest, ViaNchw) {
  CheckRandomProblems(ViaNchwSolver(), 30, [](Random& random) {
    ConvProblem problem = RandomProblem(random);
    const int64_t channels = random.Pick({8, 24, 72});
    problem.geometry = {2, channels, channels * random.Between(1, 2), channels};
    for (const int axis : {1, 2}) {
      problem.geometry.axes[axis] =
          MakeAxis(random.Between(5, 9), random.Between(4, 5),
                   random.Between(1, 2), 1, 2, 2);
    }
    return problem;
  });
}

TEST_F(StagingTest, BatchSplit) {
  ConvPolicy policy = RigPolicy();
  policy.solver = "batch_split";
  CheckRandomProblems(
      BatchSplitSolver(), 40,
      [](Random& random) {
        ConvProblem problem = RandomProblem(random);
        problem.geometry.batch = random.Between(2, 5);
        return problem;
      },
      policy);
}

TEST_F(StagingTest, BatchSplitTakesRowsOfASampleThatIsTooLargeToWiden) {
  for (const char* problem :
       {"wgrad+accumulate f16 nchw n3 c4 k6 g2 i61x20 o30x20 f5x3 s2x1 p1x1",
        "wgrad bf16 nhwc n2 c5 k3 i2000 o1996 f3 d4 p2 *0.5",
        "wgrad f16 nhwc n2 c3 k3 i31x8x8 o31x8x8 f3x3x3 p1x1x1"}) {
    ConvPolicy policy = {.deterministic = true,
                         .workspace_limit = 24'000,
                         .solver = "batch_split"};
    ASSERT_OK_AND_ASSIGN(const ConvRequest request,
                         rig::MakeRequest(*ParseProblem(problem), policy));
    EXPECT_TRUE(
        BatchSplitSolver().Candidates(request)->front().config.starts_with(
            "1r"));
    EXPECT_TRUE(Solves(BatchSplitSolver(), problem, policy)) << problem;
  }
}

}  // namespace
}  // namespace portafilter
