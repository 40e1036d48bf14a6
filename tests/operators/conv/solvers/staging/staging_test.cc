#include "operators/conv/solvers/batch_split.h"
#include "operators/conv/solvers/staging/via_nchw.h"
#include "operators/conv/solvers/staging/via_nhwc.h"
#include "tests/support/solver_rig.h"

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

}  // namespace
}  // namespace portafilter
