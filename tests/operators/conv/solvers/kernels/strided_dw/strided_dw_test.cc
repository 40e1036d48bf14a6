#include "operators/conv/solvers/kernels/strided_dw/strided_dw.h"

#include <set>
#include <string>
#include <tuple>

#include "operators/conv/solvers/kernels/strided_dw/tiling.h"
#include "tests/support/box_solver_test.h"

namespace portafilter {
namespace {

using strided_dw::Tiling;

class StridedDwTest : public BoxSolverTest<Tiling> {
 protected:
  StridedDwTest()
      : BoxSolverTest(StridedDwSolver(),
                      "wgrad f16 nchw n1 c64 k64 i8 o4 f2 s2") {}

  std::vector<Tiling> Rank(const ConvRequest& request) const override {
    return strided_dw::RankTilings(request);
  }

  void Note(const ConvProblem& /*problem*/, const Tiling& tiling) override {
    kinds_.insert({tiling.taps, tiling.parts > 1,
                   tiling.stretches > tiling.parts * tiling.ring.stages});
  }

  // The taps, whether there are parts, and whether the ring is gone round.
  std::set<std::tuple<int, bool, bool>> kinds_;
};

ConvProblem RandomLayer(Random& random) {
  const int64_t scale = rig::IsEmulated() ? 1 : 3;
  ConvProblem problem = {
      .type = random.Pick({DataType::kFloat16, DataType::kBFloat16}),
      .wgrad = true,
      .sums = random.Pick({Side::kNone, Side::kY}),
      .accumulate = random.OneIn(4)};
  ConvGeometry& g = problem.geometry;
  g.batch = random.Between(1, 2 * scale);
  g.channels = random.Between(64, 140 * scale);
  g.filters = random.Between(64, 140 * scale);
  const int64_t rank = random.Pick({1, 1, 2, 3});
  for (int64_t axis = 3 - rank; axis < 2; ++axis) {
    g.axes[axis] = MakeAxis(random.Between(1, 2 * scale), random.Between(1, 2),
                            random.Between(1, 2), random.Between(1, 2),
                            random.Between(0, 1), 0);
  }
  g.axes[2] = MakeAxis(8 * random.Between(3, rank == 1 ? 30 * scale : 10),
                       random.Between(2, 7), 2, random.Pick({1, 1, 2, 3}),
                       random.Between(-1, 4), random.Between(-1, 4));
  return problem;
}

TEST_F(StridedDwTest, MatchesTheReference) {
  EXPECT_TRUE(
      Solves(StridedDwSolver(),
             "wgrad+sum_y f16 nchw n2 c65 k70 i3x24 o2x12 f2x3 s1x2 p0x1"));
}

TEST_F(StridedDwTest, EveryKindOfSliceIsExact) {
  for (const char* filter : {"f3 p1", "f2"}) {
    for (const char* sizes : {"n1 i136 o68", "n3 i648 o324"}) {
      for (const char* channels : {"c64 k72", "c136 k129"}) {
        EXPECT_OK(Verify(*ParseProblem(StrCat(
            "wgrad+sum_y bf16 nchw s2 ", filter, " ", sizes, " ", channels))));
      }
    }
  }
  EXPECT_EQ(kinds_.size(), 8U);
}

TEST_F(StridedDwTest, RandomLayersAreExact) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 16 : 150); ++seed) {
    Random random(seed);
    const ConvProblem problem = RandomLayer(random);
    EXPECT_OK(Verify(problem, seed, rig::IsEmulated() ? 2 : 1)) << problem;
  }
}

TEST_F(StridedDwTest, RefusalsNameTheirCause) {
  const std::string layer = "wgrad f16 nchw n1 c64 ";
  EXPECT_ERROR(Applies(layer + "k64 i8 o7 f2"), "stride 2");
  EXPECT_ERROR(Applies(layer + "k63 i8 o4 f2 s2"), "under 64");
  EXPECT_ERROR(Applies(layer + "k64 i12 o6 f2 s2"), "whole");
  ASSERT_OK_AND_ASSIGN(
      const ConvRequest request,
      rig::MakeRequest(*ParseProblem(layer + "k64 i8 o4 f2 s2"),
                       {.workspace_limit = 511, .limit_is_stated = true}));
  EXPECT_ERROR(StridedDwSolver().CheckApplicable(request), "512 bytes");
}

}  // namespace
}  // namespace portafilter
