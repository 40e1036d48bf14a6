#include "operators/conv/solvers/kernels/strided_signal/strided_signal.h"

#include <set>
#include <string>
#include <tuple>

#include "operators/conv/solvers/kernels/strided_signal/forward_tiling.h"
#include "tests/support/box_solver_test.h"

namespace portafilter {
namespace {

using strided_signal::Tiling;

class StridedSignalTest : public BoxSolverTest<Tiling> {
 protected:
  StridedSignalTest()
      : BoxSolverTest(StridedSignalSolver(),
                      "wgrad f16 nchw n1 c64 k64 i8 o4 f2 s2") {}

  std::vector<Tiling> Rank(const ConvRequest& request) const override {
    return request.problem.fprop() ? strided_signal::RankForwardTilings(request)
                                   : strided_signal::RankTilings(request);
  }

  void Note(const ConvProblem& /*problem*/, const Tiling& tiling) override {
    if (!tiling.filter) return;
    const strided_signal::FilterTiling& filter = *tiling.filter;
    kinds_.insert({filter.taps, filter.parts > 1,
                   filter.stretches > filter.parts * filter.ring.stages});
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
  if (random.OneIn(2)) {
    problem.writes = Side::kX;
    problem.accumulate = false;
    g.channels = RoundUp(g.channels, 8);
  }
  g.axes[2] = MakeAxis(8 * random.Between(3, 60 * scale),
                       random.Between(2, problem.dgrad() ? 4 : 7), 2,
                       random.Pick({1, 1, 3, problem.dgrad() ? 1 : 2}),
                       random.Between(-1, 4), random.Between(-1, 4));
  return problem;
}

TEST_F(StridedSignalTest, MatchesTheReference) {
  EXPECT_TRUE(Solves(StridedSignalSolver(),
                     "dgrad+wgrad+sum_y f16 nchw n2 c72 k70 i24 o12 f3 s2 p1"));
  EXPECT_TRUE(Solves(StridedSignalSolver(),
                     "fprop+bias+relu f16 nchw n2 c72 k70 i24 o12 f3 s2 p1"));
}

TEST_F(StridedSignalTest, EveryCountOfTapsGivesAnExactDataPass) {
  for (int taps = 2; taps <= strided_signal::kMostDataTaps; ++taps) {
    for (const int pad : {0, 1}) {
      ConvProblem problem = *ParseProblem("dgrad+wgrad f16 nchw n2 c136 k100");
      problem.geometry.axes[2] = MakeAxis(400, taps, 2, 1, pad, pad);
      EXPECT_OK(Verify(problem, 0, /*step=*/2)) << problem;
    }
  }
}

TEST_F(StridedSignalTest, EveryForwardKernelIsExactOverSeveralTiles) {
  for (const char* kind : {"fprop+bias f16", "fprop+relu bf16"}) {
    for (const char* filter : {"f2", "f3 p1", "f4 p1"}) {
      ASSERT_OK_AND_ASSIGN(
          const ConvProblem problem,
          ParseProblem(
              StrCat(kind, " nchw n2 c72 k170 i1048 o524 s2 ", filter)));
      EXPECT_OK(Verify(problem)) << problem;
    }
  }
}

TEST_F(StridedSignalTest, RandomForwardLayersAreExact) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 10 : 100); ++seed) {
    Random random(seed);
    const ConvProblem drawn = RandomLayer(random);
    ConvProblem problem = {.geometry = drawn.geometry,
                           .type = drawn.type,
                           .writes = Side::kY,
                           .bias = random.OneIn(2),
                           .constant_filter = random.OneIn(2)};
    problem.geometry.channels = RoundUp(problem.geometry.channels, 8);
    ConvAxis& axis = problem.geometry.axes[2];
    axis.kernel = random.Between(2, 4);
    axis.dilation = 1;
    axis.pad = (axis.kernel - 1) / 2;
    // The outputs may end before X does, or run on into the padding.
    axis.out = axis.in / 2 + 4 * random.Between(-1, 1);
    EXPECT_OK(Verify(problem, seed, rig::IsEmulated() ? 2 : 1)) << problem;
  }
}

TEST_F(StridedSignalTest, EveryKindOfSliceIsExact) {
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

TEST_F(StridedSignalTest, RandomLayersAreExact) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 24 : 200); ++seed) {
    Random random(seed);
    const ConvProblem problem = RandomLayer(random);
    EXPECT_OK(Verify(problem, seed, rig::IsEmulated() ? 2 : 1)) << problem;
  }
}

TEST_F(StridedSignalTest, RefusalsNameTheirCause) {
  const std::string layer = "wgrad f16 nchw n1 c64 ";
  EXPECT_ERROR(Applies(layer + "k64 i8 o7 f2"), "stride 2");
  EXPECT_ERROR(Applies(layer + "k63 i8 o4 f2 s2"), "under 64");
  EXPECT_ERROR(Applies(layer + "k64 i12 o6 f2 s2"), "whole");
  EXPECT_ERROR(Applies(layer + "k64 i2x8 o2x4 f1x2 s1x2"), "one axis");
  EXPECT_ERROR(Applies("dgrad+" + layer + "k64 i8 o2 f5 s2"), "4 taps");
  EXPECT_ERROR(Applies("accumulate+dgrad+" + layer + "k64 i8 o4 f2 s2"),
               "dW's memory");
  const std::string forward = "fprop f16 nchw n1 k64 i16 s2 ";
  EXPECT_ERROR(Applies(forward + "c64 o8 f3 p2"), "a pad of");
  EXPECT_ERROR(Applies(forward + "c64 o8 f5 p2"), "4 taps");
  EXPECT_ERROR(Applies(forward + "c64 o7 f3 p1"), "runs of 4");
  EXPECT_ERROR(Applies(forward + "c68 o8 f3 p1"), "whole vectors");
  ASSERT_OK_AND_ASSIGN(
      const ConvRequest request,
      rig::MakeRequest(*ParseProblem(layer + "k64 i8 o4 f2 s2"),
                       {.workspace_limit = 511, .limit_is_stated = true}));
  EXPECT_ERROR(StridedSignalSolver().CheckApplicable(request), "512 bytes");
}

}  // namespace
}  // namespace portafilter
