#include "operators/conv/solvers/kernels/few_rows/few_rows.h"

#include <string>
#include <utility>

#include "tests/support/solver_rig.h"

namespace portafilter {
namespace {

class FewRowsTest : public SolverTest {};

TEST_F(FewRowsTest, RandomProblems) {
  CheckRandomProblems(FewRowsSolver(), 60, [](Random& random) {
    ConvProblem problem = RandomProblem(random);
    problem.geometry = {
        random.Between(1, 9),
        random.Pick({1, 8}) * random.Between(1, random.Pick({9, 150})),
        random.Between(1, 40)};
    problem.geometry.axes[2] = MakeAxis(random.Pick({1, 1, 5}), 1, 1, 1, 0, 0);
    RandomizePasses(random, problem);
    return problem;
  });
}

TEST_F(FewRowsTest, SaysWhyItRefuses) {
  for (const auto& [problem, reason] :
       {std::pair("fprop f16 nchw n1 c8 k8 i9 o9", "NHWC"),
        std::pair("fprop f16 nhwc n1 c8 k8 i9 o7 f3", "1x1"),
        std::pair("fprop f16 nhwc n512 c512 k512", "2^24 products")}) {
    const std::string message = Solves(FewRowsSolver(), problem).message();
    EXPECT_NE(message.find(reason), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace portafilter
