#include "operators/conv/solvers/kernels/thin_pointwise/thin_pointwise.h"

#include <string>
#include <utility>

#include "tests/support/solver_rig.h"

namespace portafilter {
namespace {

class ThinPointwiseTest : public SolverTest {};

ConvProblem DrawProblem(Random& random) {
  ConvProblem problem = RandomProblem(random);
  problem.order = Order::kNhwc;
  ConvGeometry& g = problem.geometry;
  g = {random.Between(1, 3), 4 * random.Between(1, 48),
       4 * random.Between(1, 26)};
  const int64_t rank = random.Between(1, 3);
  for (int64_t axis = 3 - rank; axis < 3; ++axis) {
    g.axes[axis] = MakeAxis(random.Between(1, rank == 1 ? 70 : 12 - 3 * rank),
                            1, 1, 1, 0, 0);
  }
  RandomizePasses(random, problem);
  return problem;
}

TEST_F(ThinPointwiseTest, RandomProblems) {
  CheckRandomProblems(ThinPointwiseSolver(), 60, DrawProblem);
}

TEST_F(ThinPointwiseTest, SeveralTurnsForEachWarp) {
  const int rows = rig::IsEmulated() ? 700 : 25'000;
  for (const char* layer : {"fprop+bias+relu6 f16 nhwc n3 c16 k72",
                            "fprop+bias+residual f32 nhwc n3 c36 k72"}) {
    EXPECT_TRUE(
        Solves(ThinPointwiseSolver(), StrCat(layer, " i", rows, " o", rows)))
        << layer;
  }
}

TEST_F(ThinPointwiseTest, SaysWhyItRefuses) {
  for (const auto& [problem, reason] :
       {std::pair("fprop f16 nhwc n1 c8 k8 i9 o5 f1 s2", "stride"),
        std::pair("dgrad f16 nhwc n1 c8 k8 i9 o9", "forward"),
        std::pair("fprop f16 nhwc n1 c8 k12 i9 o9", "vectors"),
        std::pair("fprop f32 nhwc n1 c100 k8 i9 o9", "384 bytes")}) {
    const std::string message =
        Solves(ThinPointwiseSolver(), problem).message();
    EXPECT_NE(message.find(reason), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace portafilter
