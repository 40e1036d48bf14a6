#include "operators/conv/solvers/kernels/patch_gradients/patch_gradients.h"

#include <set>
#include <string>
#include <utility>

#include "operators/conv/solvers/kernels/patch_gradients/tiling.h"
#include "tests/support/box_solver_test.h"

namespace portafilter {
namespace {

using patch_gradients::Tiling;

class PatchGradientsTest : public BoxSolverTest<Tiling> {
 protected:
  PatchGradientsTest()
      : BoxSolverTest(PatchGradientsSolver(), "dgrad+wgrad f16 nhwc n1 c8 k8") {
  }

  std::vector<Tiling> Rank(const ConvRequest& request) const override {
    return patch_gradients::RankTilings(request);
  }

  void Note(const ConvProblem& problem, const Tiling& tiling) override {
    const int source_blocks =
        patch_gradients::Layer::Of(problem).source().blocks();
    products_.insert({problem.dgrad(), source_blocks * tiling.target_blocks});
    laps_ = laps_ || tiling.tiles > 2 * tiling.parts * tiling.ring.stages;
  }

  std::set<std::pair<bool, int>> products_;
  bool laps_ = false;
};

ConvProblem RandomLayer(Random& random) {
  const int64_t scale = rig::IsEmulated() ? 1 : 3;
  ConvProblem problem = {
      .type = random.Pick({DataType::kFloat16, DataType::kBFloat16}),
      .order = Order::kNhwc,
      .writes = random.Pick({Side::kX, Side::kY}),
      .wgrad = true,
      .accumulate = random.OneIn(4)};
  if (random.OneIn(2)) problem.sums = Opposite(problem.writes);
  ConvGeometry& g = problem.geometry;
  g.batch = random.Between(1, 3 * scale);
  g.channels = 8 * random.Between(1, 12 * scale);
  g.filters = 8 * random.Between(1, 20 * scale);
  const int64_t rank = random.Between(1, 3);
  const int64_t longest = scale * (rank == 1 ? 150 : (rank == 2 ? 12 : 4));
  for (int64_t axis = 3 - rank; axis < 3; ++axis) {
    const int64_t kernel = random.Pick({1, 1, 2, 2, 3});
    g.axes[axis] =
        MakeAxis(kernel * random.Between(1, longest), kernel, kernel, 1, 0, 0);
  }
  return problem;
}

TEST_F(PatchGradientsTest, MatchesTheReference) {
  for (const char* problem : {
           "dgrad+wgrad+sum_y f16 nhwc n2 c40 k72 i11x9 o11x9",
           "fprop+wgrad+sum_x bf16 nhwc n2 c16 k24 i4x6x10 o2x3x5 f2x2x2 "
           "s2x2x2",
       }) {
    EXPECT_TRUE(Solves(PatchGradientsSolver(), problem)) << problem;
  }
}

TEST_F(PatchGradientsTest, EveryCountOfProductsIsExact) {
  for (int blocks = 1; blocks <= patch_gradients::kMostProducts; ++blocks) {
    const int read = blocks * patch_gradients::kBlock - 8;
    for (const std::string& problem :
         {StrCat("dgrad+wgrad+sum_y f16 nhwc n3 i150 o150 c136 k", read),
          StrCat("fprop+wgrad+sum_x bf16 nhwc n3 i150 o150 k136 c", read)}) {
      EXPECT_OK(Verify(*ParseProblem(problem))) << problem;
    }
  }
  EXPECT_EQ(products_.size(), 2U * patch_gradients::kMostProducts);
  EXPECT_TRUE(laps_);
}

TEST_F(PatchGradientsTest, RandomLayersAreExact) {
  for (int seed = 0, taken = 0; taken < (rig::IsEmulated() ? 40 : 300);
       ++seed) {
    Random random(seed);
    const ConvProblem problem = RandomLayer(random);
    if (patch_gradients::Layer::Of(problem).source().blocks() >
        patch_gradients::kMostProducts) {
      continue;
    }
    ++taken;
    EXPECT_OK(Verify(problem, seed, rig::IsEmulated() ? 7 : 1)) << problem;
  }
}

TEST_F(PatchGradientsTest, RefusalsNameTheirCause) {
  const std::string both = "dgrad+wgrad f16 nhwc n1 c8 ";
  EXPECT_ERROR(Applies("dgrad f16 nhwc n1 c8 k8"), "with dW");
  EXPECT_ERROR(Applies(both + "k4"), "whole");
  EXPECT_ERROR(Applies(both + "k520"), "512");
  EXPECT_ERROR(Applies(both + "k8 i9 o4 f2 s2"), "tile");
  EXPECT_ERROR(Applies(both + "k8 i8 o4 s2"), "tile");
}

}  // namespace
}  // namespace portafilter
