#include "operators/conv/solvers/kernels/few_channels/few_channels.h"

#include <utility>

#include "tests/support/solver_rig.h"

namespace portafilter {
namespace {

class FewChannelsTest : public SolverTest {};

ConvProblem DrawProblem(Random& random) {
  ConvProblem problem = RandomProblem(random);
  ConvGeometry& g = problem.geometry;
  g = {random.Between(1, 2), random.Pick({1, 2, 3, 3, 4, 5, 8}),
       random.Pick({3, 8, 16, 21, 40, 72})};
  const bool thin_y = random.OneIn(5);
  if (thin_y) std::swap(g.channels, g.filters);
  const int64_t rank = random.Pick({1, 2, 2, 2, 2, 3});
  const int64_t longest = rank == 1 ? 300 : 37 - 10 * rank;
  for (int64_t axis = 3 - rank; axis < 3; ++axis) {
    ConvAxis& a = g.axes[axis];
    a = MakeAxis(random.Between(1, longest), random.Between(1, 9 - 2 * rank),
                 thin_y ? 1 : random.Pick({1, 2, 2, 3}),
                 random.Pick({1, 1, 1, 2}), random.Between(-1, 3),
                 random.Between(-1, 3));
    // Rows of whole vectors take other paths.
    int64_t& wide = thin_y ? a.in : a.out;
    if (axis == 2 && random.OneIn(2)) wide = RoundUp(wide, 8);
  }
  RandomizePasses(random, problem);
  return problem;
}

TEST_F(FewChannelsTest, RandomProblems) {
  CheckRandomProblems(FewChannelsSolver(), 100, DrawProblem);
}

TEST_F(FewChannelsTest, SeveralTilesAndLargeKernels) {
  for (const char* problem :
       {"fprop+bias+relu f16 nhwc n2 c3 k64 i38x70 o19x35 f7x7 s2x2 p3x3",
        "fprop+bias f32 nchw n7 c1 k8 i33x40 o33x40 f3x3 p1x1",
        "wgrad+sum_y f16 nhwc n2 c3 k64 i38x70 o19x35 f7x7 s2x2 p3x3",
        "wgrad+sum_y f32 nchw n2 c3 k8 i63x131 o14x32 f11x11 s4x4 p2x2",
        "dgrad bf16 nhwc n1 c3 k40 i38x70 o19x35 f7x7 s2x2 p3x3",
        "dgrad+bias f16 nchw n1 c3 k24 i20x144 o10x72 f4x4 s2x2 p1x1",
        "dgrad+bias f32 nchw n2 c3 k8 i39x67 o8x16 f11x11 s4x4 p2x2",
        "fprop+bias f32 nhwc n1 c12 k3 i18x20 o18x20 f7x7 p3x3"}) {
    EXPECT_TRUE(Solves(FewChannelsSolver(), problem)) << problem;
  }
}

TEST_F(FewChannelsTest, RefusesWhatItCannotIndex) {
  for (const char* problem :
       {"fprop f16 nhwc n1 c3 k64 i8192x8192 o8192x8192 f1x1",
        "fprop f16 nhwc n1000000 c3 k8 i64x64 o64x64 f1x1"}) {
    const auto result = Solves(FewChannelsSolver(), problem);
    EXPECT_NE(std::string(result.message()).find("2^30"), std::string::npos);
  }
}

}  // namespace
}  // namespace portafilter
