#include "operators/conv/solvers/kernels/halo_groups/halo_groups.h"

#include <set>
#include <string>
#include <tuple>

#include "operators/conv/solvers/kernels/halo_groups/tiling.h"
#include "tests/support/box_solver_test.h"

namespace portafilter {
namespace {

using halo_groups::Tiling;

class HaloGroupsTest : public BoxSolverTest<Tiling> {
 protected:
  HaloGroupsTest()
      : BoxSolverTest(HaloGroupsSolver(),
                      "fprop f16 nhwc n1 c8 k8 g8 i9x9 o7x7 f3x3") {}

  std::vector<Tiling> Rank(const ConvRequest& request) const override {
    return halo_groups::RankTilings(request);
  }

  void Note(const ConvProblem& problem, const Tiling& tiling) override {
    const auto layer = halo_groups::Layer::Of(problem);
    kernels_.insert({layer.taps, layer.span(), problem.wgrad, tiling.channels});
    laps_ = laps_ || tiling.tiles > 2 * tiling.parts * tiling.ring.stages;
  }

  std::set<std::tuple<int, int, bool, int>> kernels_;
  bool laps_ = false;
};

ConvProblem RandomLayer(Random& random) {
  const int64_t scale = rig::IsEmulated() ? 1 : 3;
  ConvProblem problem = {
      .type = random.Pick({DataType::kFloat16, DataType::kBFloat16}),
      .order = Order::kNhwc,
      .writes = random.Pick({Side::kX, Side::kY}),
      .wgrad = random.OneIn(2)};
  ConvGeometry& g = problem.geometry;
  const int64_t taps = random.Pick({3, 3, 5, 7});
  const int64_t width = 1 << random.Between(0, taps == 3 ? 5 : 3);
  g.batch = random.Between(1, 3 * scale);
  g.channels = g.filters = RoundUp(random.Between(width + 1, 100 * scale),
                                   std::max<int64_t>(width, 8));
  g.groups = g.channels / width;
  for (const int axis : {1, 2}) {
    const int64_t head = random.OneIn(2) ? taps / 2 : random.Between(-1, taps);
    g.axes[axis] = MakeAxis(random.Between(1, 20 * scale), taps, 1, 1, head,
                            random.OneIn(2) ? head : random.Between(-1, taps));
  }
  if (problem.wgrad) {
    if (random.OneIn(3)) problem.writes = Side::kNone;
    problem.sums = random.Pick({Side::kNone, Side::kX, Side::kY});
    problem.accumulate = random.OneIn(4);
  } else {
    problem.bias = random.OneIn(2);
    problem.statistics = random.OneIn(2);
    if (random.OneIn(2)) problem.activation = RandomPointwiseActivation(random);
  }
  return problem;
}

TEST_F(HaloGroupsTest, MatchesTheReference) {
  for (const char* problem : {
           "fprop+bias+silu f16 nhwc n2 c40 k40 g40 i11x9 o11x9 f5x5 p2x2",
           "dgrad+wgrad+sum_y bf16 nhwc n2 c48 k48 g3 i8x9 o8x9 f3x3 p1x1",
       }) {
    EXPECT_TRUE(Solves(HaloGroupsSolver(), problem)) << problem;
  }
}

TEST_F(HaloGroupsTest, EveryKernelIsExact) {
  for (const char* passes :
       {"fprop+bias+statistics f16", "dgrad+wgrad+sum_y bf16"}) {
    for (const char* layer : {"c72 k72 g18 f3x3 p1x1", "c80 k80 g5 f3x3 p1x1",
                              "c96 k96 g3 f3x3 p1x1", "c72 k72 g9 f5x5 p2x2",
                              "c72 k72 g72 f7x7 p3x3"}) {
      const std::string problem =
          StrCat(passes, " nhwc n3 i15x19 o15x19 ", layer);
      EXPECT_OK(Verify(*ParseProblem(problem), 0, rig::IsEmulated() ? 4 : 1))
          << problem;
    }
  }
  EXPECT_EQ(kernels_.size(), 20U);
  EXPECT_TRUE(laps_);
}

TEST_F(HaloGroupsTest, RandomLayersAreExact) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 80 : 400); ++seed) {
    Random random(seed);
    ConvProblem problem = RandomLayer(random);
    if (!Applies(problem).ok()) problem.sums = Side::kNone;
    EXPECT_OK(Verify(problem, seed, rig::IsEmulated() ? 37 : 7)) << problem;
  }
}

TEST_F(HaloGroupsTest, RefusalsNameTheirCause) {
  const std::string layer = " nhwc n1 c48 k48 i8x8 o8x8 p1x1 ";
  EXPECT_ERROR(Applies("fprop f32" + layer + "g48 f3x3"), "16 bits");
  EXPECT_ERROR(Applies("fprop f16" + layer + "g48 f3x5"), "3x3");
  EXPECT_ERROR(Applies("fprop f16" + layer + "g2 f3x3"), "groups of");
  EXPECT_ERROR(Applies("fprop f16" + layer + "g3 f5x5"), "groups of");
  EXPECT_ERROR(Applies("fprop f16" + layer + "g48 f3x3 s2x2"), "stride");
  EXPECT_ERROR(Applies("dgrad+sum_y f16" + layer + "g48 f3x3"), "only with dW");
  EXPECT_ERROR(
      Applies("dgrad+wgrad+sum_y f16 nhwc n1 c8 k8 g8 i8x8 o10x10 f3x3 p2x2"),
      "miss");
}

}  // namespace
}  // namespace portafilter
