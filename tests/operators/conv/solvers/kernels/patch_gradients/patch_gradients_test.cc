#include "operators/conv/solvers/kernels/patch_gradients/patch_gradients.h"

#include <algorithm>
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
  using BoxSolverTest::BoxSolverTest;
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

class PatchStatisticsTest : public PatchGradientsTest {
 protected:
  PatchStatisticsTest()
      : PatchGradientsTest(PatchStatisticsSolver(),
                           "fprop+statistics f16 nhwc n1 c8 k8") {}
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

// One that the kernels take, after `change`.
template <typename Change>
ConvProblem RandomLayer(Random& random, const Change& change) {
  while (true) {
    ConvProblem problem = RandomLayer(random);
    change(problem);
    if (patch_gradients::Layer::Of(problem).source().blocks() <=
        patch_gradients::kMostProducts) {
      return problem;
    }
  }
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
  for (int seed = 0; seed < (rig::IsEmulated() ? 40 : 300); ++seed) {
    Random random(seed);
    const ConvProblem problem = RandomLayer(random, [](ConvProblem&) {});
    EXPECT_OK(Verify(problem, seed, rig::IsEmulated() ? 7 : 1)) << problem;
  }
}

TEST_F(PatchGradientsTest, RandomStepsForANormPassTheCheck) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 30 : 200); ++seed) {
    Random random(seed);
    const ConvProblem problem = RandomLayer(random, [&](ConvProblem& layer) {
      layer.geometry.batch = 1;
      layer.geometry.filters = std::min<int64_t>(layer.geometry.filters, 256);
      layer.writes = Side::kX;
      layer.sums = random.Pick({Side::kNone, Side::kY});
      RandomizeGradientSteps(random, layer);
    });
    EXPECT_OK(Verify(problem, seed, rig::IsEmulated() ? 3 : 1)) << problem;
  }
  EXPECT_OK(
      Verify(*ParseProblem("dgrad+statistics+wgrad bf16 nhwc n1 c248 k56 "
                           "i1300 o1300 after=add+slope_relu+correlate")));
  EXPECT_TRUE(laps_);
}

TEST_F(PatchStatisticsTest, RandomLayersAreExact) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 30 : 200); ++seed) {
    Random random(seed);
    const ConvProblem problem = RandomLayer(random, [](ConvProblem& layer) {
      layer = {.geometry = layer.geometry,
               .type = layer.type,
               .order = layer.order,
               .writes = layer.writes,
               .statistics = true};
      layer.geometry.batch = 1;
    });
    EXPECT_OK(Verify(problem, seed, rig::IsEmulated() ? 3 : 1)) << problem;
  }
  EXPECT_OK(Verify(
      *ParseProblem("fprop+statistics bf16 nhwc n1 c72 k504 i1300 o1300")));
  EXPECT_TRUE(laps_);
}

TEST_F(PatchStatisticsTest, RefusalsNameTheirCause) {
  EXPECT_ERROR(Applies("fprop f16 nhwc n1 c8 k8"), "with statistics");
  EXPECT_ERROR(Applies("fprop+statistics f16 nhwc n2 c8 k8"), "one sample");
  EXPECT_ERROR(Applies("fprop+bias+statistics f16 nhwc n1 c8 k8"), "bias");
}

TEST_F(PatchGradientsTest, RefusalsNameTheirCause) {
  const std::string both = "dgrad+wgrad f16 nhwc n1 c8 ";
  EXPECT_ERROR(Applies("dgrad f16 nhwc n1 c8 k8"), "with dW");
  EXPECT_ERROR(Applies(both + "k4"), "whole");
  EXPECT_ERROR(Applies(both + "k520"), "512");
  EXPECT_ERROR(Applies(both + "k8 i9 o4 f2 s2"), "tile");
  EXPECT_ERROR(Applies(both + "k8 i8 o4 s2"), "tile");
  EXPECT_ERROR(Applies("dgrad+statistics+wgrad f16 nhwc n1 c8 k8 "
                       "after=slope_relu+add+correlate"),
               "its steps");
}

}  // namespace
}  // namespace portafilter
