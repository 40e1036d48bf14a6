#include "operators/conv/solvers/kernels/warpgroup/warpgroup.h"

#include <string>
#include <utility>

#include "tests/support/solver_rig.h"

namespace portafilter {
namespace {

class WarpgroupTest : public SolverTest {
 protected:
  void SetUp() override {
    SolverTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    if (rig::MakeRequest({}, {})->gpu.compute_capability != 90) {
      GTEST_SKIP() << "it needs compute capability 9.0";
    }
  }
};

ConvProblem DrawProblem(Random& random) {
  ConvProblem problem = RandomProblem(random);
  ConvGeometry& g = problem.geometry;
  const int64_t groups = random.Pick({1, 1, 1, 2});
  g = {random.Between(1, 4), groups * random.Pick({16, 17, 24, 40}),
       groups * random.Pick({16, 19, 24, 40}), groups};
  const int64_t rank = random.Between(1, 3);
  for (int64_t axis = 3 - rank; axis < 3; ++axis) {
    const int64_t kernel = random.Between(1, rank == 3 ? 3 : 5);
    const int64_t dilation = random.Pick({1, 1, 1, 2});
    const int64_t reach = (kernel - 1) * dilation + 1;
    int64_t size = reach + random.Between(0, rank == 1 ? 300 : 26 - 8 * rank);
    if (axis == 2 && random.OneIn(2)) size = RoundUp(size, 8);
    const bool same = random.OneIn(2);
    g.axes[axis] =
        MakeAxis(size, kernel, random.Pick({1, 1, 1, 2, 2, 3}), dilation,
                 same ? reach / 2 : random.Between(0, reach),
                 same ? (reach - 1) / 2 : random.Between(0, reach));
  }
  RandomizePasses(random, problem);
  return problem;
}

TEST_F(WarpgroupTest, RandomProblems) {
  CheckRandomProblems(WarpgroupSolver(), 50, DrawProblem);
}

TEST_F(WarpgroupTest, WideTilesAndSeveralForEachBlock) {
  for (const char* problem :
       {"fprop+bias+relu f32 nchw n5 c16 k128 i12x12 o12x12 f3x3 p1x1",
        "fprop+bias+residual+relu f16 nhwc n3 c32 k160 i15x15 o15x15 f1x1",
        "fprop+bias bf16 nchw n2 c16 k200 i600 o300 f3 s2 p1",
        "dgrad+bias f16 nchw n2 c16 k32 i1600 o200 f16 s8 p4",
        "dgrad+bias f32 nchw n4 c24 k16 i28x28 o14x14 f2x2 s2x2",
        "dgrad+bias f16 nhwc n2 c40 k32 i24x24 o12x12 f4x4 s2x2 p1x1",
        "wgrad+sum_y f32 nchw n3 c40 k128 i12x12 o12x12 f3x3 p1x1",
        "wgrad+sum_y bf16 nchw n2 c72 k160 i200 o200 f5 d3 p6",
        "wgrad f16 nchw n2 c24 k96 i4x8x8 o4x8x8 f3x3x3 p1x1x1"}) {
    EXPECT_TRUE(Solves(WarpgroupSolver(), problem)) << problem;
  }
}

// There every step from one output to the next also wraps to another row.
TEST_F(WarpgroupTest, OutputsOfOneColumnInALargeBatch) {
  for (const char* problem :
       {"wgrad f32 nchw n300 c32 k40 g2 i3x3 o1x1 f3x3",
        "wgrad+sum_y f32 nchw n150 c16 k16 i5x5 o1x1 f5x5",
        "wgrad f16 nchw n20 c16 k16 i22x9 o14x1 f9x9",
        "fprop f16 nchw n600 c16 k16 i1x3 o1x1 f1x3",
        "fprop f32 nhwc n300 c16 k16 i2 o1 f2"}) {
    EXPECT_TRUE(Solves(WarpgroupSolver(), problem)) << problem;
  }
}

// Floats reach the products by another way in each of these.
TEST_F(WarpgroupTest, RoundsToTf32) {
  for (const char* problem :
       {"fprop f32 nhwc n2 c16 k16 i9x9 o9x9 f3x3 p1x1",
        "dgrad f32 nchw n2 c16 k16 i9x9 o9x9 f3x3 p1x1",
        "wgrad+sum_y f32 nchw n4 c16 k100 i9x9 o9x9 f3x3 p1x1",
        "wgrad+sum_y f32 nchw n4 c16 k24 i16x16 o16x16 f3x3 p1x1"}) {
    EXPECT_TRUE(Solves(WarpgroupSolver(), problem)) << problem;
  }
}

TEST_F(WarpgroupTest, SaysWhyItRefuses) {
  for (const auto& [problem, reason] :
       {std::pair("fprop f16 nchw n1 c8 k32 i9 o9", "under 16 channels"),
        std::pair("fprop f16 nhwc n1 c20 k32 i9 o9", "whole, aligned vectors"),
        std::pair("fprop f32 nchw n1 c16 k16 i40 o1 f40", "too large"),
        std::pair("dgrad f32 nchw n1 c16 k16 i9 o4 f2 s2 d2", "dilation"),
        std::pair("wgrad f16 nhwc n1 c16 k16 i8 o8", "channels-first")}) {
    const std::string message = Solves(WarpgroupSolver(), problem).message();
    EXPECT_NE(message.find(reason), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace portafilter
