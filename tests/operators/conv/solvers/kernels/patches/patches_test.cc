#include "operators/conv/solvers/kernels/patches/patches.h"

#include <string>
#include <utility>

#include "tests/support/solver_rig.h"

namespace portafilter {
namespace {

class PatchesTest : public SolverTest {};

ConvProblem DrawProblem(Random& random) {
  ConvProblem problem = RandomProblem(random);
  ConvGeometry& g = problem.geometry;
  const int64_t groups = random.Pick({1, 1, 1, 2, 3});
  g = {random.Between(1, 3), groups * random.Pick({1, 3, 4, 8, 10, 16}),
       groups * random.Pick({1, 5, 8, 12, 24, 72}), groups};
  const int64_t rank = random.Between(1, 3);
  const bool pointwise = random.OneIn(4);
  for (int64_t axis = 3 - rank; axis < 3; ++axis) {
    int64_t kernel = random.Pick({1, 2, 2, 2, 3});
    if (axis == 2 && random.OneIn(4)) kernel = random.Pick({4, 8, 16});
    if (pointwise) kernel = 1;
    const int64_t stride = kernel + (random.OneIn(10) ? 1 : 0);
    int64_t out = random.Between(1, rank == 1 ? 70 : 12 - 3 * rank);
    if (axis == 2 && random.OneIn(2)) out = RoundUp(out, 8);
    g.axes[axis] = MakeAxis(out * stride + (random.OneIn(10) ? 1 : 0), kernel,
                            stride, 1, 0, 0);
  }
  RandomizePasses(random, problem);
  return problem;
}

TEST_F(PatchesTest, RandomProblems) {
  CheckRandomProblems(PatchesSolver(), 60, DrawProblem);
}

TEST_F(PatchesTest, SeveralTilesForEachBlock) {
  for (const char* problem :
       {"dgrad+bias f16 nhwc n3 c40 k72 i24x32 o12x16 f2x2 s2x2",
        "dgrad+bias f32 nchw n5 c8 k8 i28x28 o14x14 f2x2 s2x2",
        "fprop+bias+relu bf16 nchw n9 c8 k16 i136 o136 f1",
        "wgrad+sum_x f16 nhwc n2 c40 k136 i16x32 o8x16 f2x2 s2x2",
        "wgrad+sum_y f32 nchw n2 c40 k136 i12x16 o6x8 f2x2 s2x2"}) {
    EXPECT_TRUE(Solves(PatchesSolver(), problem)) << problem;
  }
}

TEST_F(PatchesTest, SaysWhyItRefuses) {
  for (const auto& [problem, reason] :
       {std::pair("fprop f16 nhwc n1 c8 k8 i9 o4 f3 s2", "overlap"),
        std::pair("fprop f16 nhwc n1 c8 k8 i7 o4 f2 s2", "padding"),
        std::pair("dgrad f16 nhwc n1 c8 k8 i9 o4 f2 s2", "no window"),
        std::pair("fprop f16 nhwc n65536 c8 k8 i4096 o4096 f1", "2^31")}) {
    const std::string message = Solves(PatchesSolver(), problem).message();
    EXPECT_NE(message.find(reason), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace portafilter
