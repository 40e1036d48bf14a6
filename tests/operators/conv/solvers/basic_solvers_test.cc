#include "operators/conv/solvers/kernels/bias_gradient.h"
#include "operators/conv/solvers/kernels/direct.h"
#include "operators/conv/solvers/rewrites/epilogue.h"
#include "operators/conv/solvers/rewrites/explicit_padding.h"
#include "operators/conv/solvers/rewrites/realign.h"
#include "operators/conv/solvers/rewrites/split_passes.h"
#include "tests/support/solver_rig.h"

namespace portafilter {
namespace {

class BasicSolversTest : public SolverTest {};

TEST_F(BasicSolversTest, DirectTakesEveryProblem) {
  CheckRandomProblems(DirectSolver(), 40, RandomProblem,
                      {.deterministic = true, .tensor_cores = false});
}

TEST_F(BasicSolversTest, DirectTakesEmptyTensors) {
  for (const char* problem :
       {"fprop+bias f32 nchw n0 c2 k3 i4 o2 f3",
        "dgrad+wgrad+sum_y f16 nhwc n0 c2 k3 i4 o2 f3",
        "wgrad+sum_y+accumulate f32 nchw n0 c2 k3 i4 o2 f3",
        "fprop+bias f32 nhwc n2 c0 k3 i4 o2 f3",
        "fprop+bias f32 nchw n2 c2 k3 i0 o2 f1 p1",
        "dgrad+wgrad+sum_y f32 nchw n2 c2 k0 i4 o2 f3"}) {
    EXPECT_TRUE(Solves(DirectSolver(), problem)) << problem;
  }
}

TEST_F(BasicSolversTest, Epilogue) {
  CheckRandomProblems(EpilogueSolver(), 60, RandomProblem);
}

TEST_F(BasicSolversTest, ExplicitPadding) {
  CheckRandomProblems(ExplicitPaddingSolver(), 20, RandomProblem);
}

TEST_F(BasicSolversTest, Realign) {
  CheckRandomProblems(RealignSolver(), 30, RandomProblem);
}

TEST_F(BasicSolversTest, SplitPasses) {
  CheckRandomProblems(SplitPassesSolver(), 20, RandomProblem);
}

TEST_F(BasicSolversTest, BiasGradient) {
  const auto draw = [](Random& random) {
    ConvProblem problem = RandomProblem(random).OnlyBiasGradient();
    const int64_t size = random.Pick({1, 7, 64, 1001, 4096});
    const int64_t channels =
        size > 100 ? random.Pick({1, 3, 8}) : random.Pick({1, 24, 33, 520});
    problem.geometry = {random.Between(1, 9), channels, channels, channels};
    problem.geometry.axes[2] = {size, size};
    problem.sums = random.Pick({Side::kX, Side::kY});
    return problem;
  };
  CheckRandomProblems(BiasGradientSolver(), 40, draw);
  CheckRandomProblems(BiasGradientSolver(), 10, draw, {.workspace_limit = 0});
}

}  // namespace
}  // namespace portafilter
