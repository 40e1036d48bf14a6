#include "operators/conv/solvers/kernels/halo_dw/halo_dw.h"

#include <set>
#include <string>
#include <tuple>

#include "operators/conv/solvers/kernels/halo_dw/tiling.h"
#include "tests/support/box_solver_test.h"

namespace portafilter {
namespace {

class HaloDwTest : public BoxSolverTest<halo_dw::Tiling> {
 protected:
  HaloDwTest()
      : BoxSolverTest(HaloDwSolver(), "wgrad f16 nhwc n1 c8 k8 i9 o7 f3") {}

  std::vector<halo_dw::Tiling> Rank(const ConvRequest& request) const override {
    return halo_dw::RankTilings(request);
  }

  void Note(const ConvProblem& problem,
            const halo_dw::Tiling& tiling) override {
    kinds_.insert({tiling.block_channels, tiling.block_filters,
                   tiling.products() > halo_dw::kMultipliers, tiling.phases});
    laps_ = laps_ || problem.geometry.batch * Volume(tiling.tiles) >
                         int64_t{2} * tiling.parts * tiling.ring.stages;
    most_x_boxes_ = std::max(most_x_boxes_, tiling.x_boxes);
  }

  int most_x_boxes_ = 0;
  std::set<std::tuple<int, int, bool, int>> kinds_;
  bool laps_ = false;
};

ConvProblem RandomLayer(Random& random) {
  const int64_t scale = rig::IsEmulated() ? 1 : 3;
  ConvProblem problem = {
      .type = random.Pick({DataType::kFloat16, DataType::kBFloat16}),
      .order = Order::kNhwc,
      .wgrad = true,
      .accumulate = random.OneIn(4)};
  ConvGeometry& g = problem.geometry;
  g.batch = random.Between(1, 3);
  g.channels = 8 * random.Between(1, 9 * scale);
  g.filters = 8 * random.Between(1, 9 * scale);
  const int64_t rank = random.Between(1, 3);
  const int64_t longest = scale * (rank == 1 ? 300 : (rank == 2 ? 20 : 6));
  for (int64_t axis = 3 - rank; axis < 3; ++axis) {
    const int64_t kernel = random.Between(axis == 2 ? 2 : 1, 12 - 3 * rank);
    const int64_t dilation = random.Pick({1, 1, 2, rank == 3 ? 1 : 5});
    const int64_t head = random.Between(-1, (kernel - 1) * dilation + 2);
    const bool may_stride = axis < 2 || (kernel == 3 && dilation == 1);
    const int64_t stride = may_stride ? random.Pick({1, 2}) : 1;
    g.axes[axis] = MakeAxis(random.Between(1, stride * longest), kernel, stride,
                            dilation, head, random.Between(-1, head + 1));
  }
  return problem;
}

TEST_F(HaloDwTest, MatchesTheReference) {
  for (const char* problem : {
           "wgrad+sum_y f16 nhwc n2 c40 k24 i11x9 o11x9 f3x3 p1x1",
           "wgrad bf16 nhwc n2 c16 k8 i90 o90 f7 d3 p9",
           "wgrad+sum_y f16 nhwc n2 c40 k24 i11x18 o6x9 f3x3 s2x2 p1x1",
       }) {
    EXPECT_TRUE(Solves(HaloDwSolver(), problem)) << problem;
  }
}

TEST_F(HaloDwTest, EveryKernelIsExact) {
  for (const char* problem : {
           "wgrad+sum_y f16 nhwc n1 c40 k40 i2x5x9 o2x5x9 f3x3x3 p1x1x1",
           "wgrad bf16 nhwc n40 c8 k8 i3x17 o3x17 f3x3 p1x1",
           "wgrad+sum_y f16 nhwc n2 c328 k40 i40 o40 f3 p1",
           // No tap meets X.
           "wgrad f16 nhwc n2 c8 k8 i3 o2 f2 p9",
           "wgrad+sum_y f16 nhwc n1 c40 k40 i5x11x19 o2x5x9 f3x3x3 s2x2x2",
           "wgrad+sum_y bf16 nhwc n2 c328 k40 i81 o40 f3 s2",
       }) {
    EXPECT_OK(Verify(*ParseProblem(problem))) << problem;
  }
  EXPECT_EQ(kinds_.size(), 12U);
  EXPECT_EQ(most_x_boxes_, halo_dw::kMostProducts);
  EXPECT_TRUE(laps_);
}

TEST_F(HaloDwTest, AStridedRowIsExactWithAnyPadding) {
  for (int64_t pad = -1; pad <= 3; ++pad) {
    ConvProblem problem = *ParseProblem("wgrad+sum_y f16 nhwc n3 c8 k40");
    problem.geometry.axes[1] = MakeAxis(9, 3, 2, 2, pad, 1);
    problem.geometry.axes[2] = MakeAxis(33 + pad, 3, 2, 1, pad, 1);
    EXPECT_OK(Verify(problem, 0, rig::IsEmulated() ? 5 : 1)) << problem;
  }
}

TEST_F(HaloDwTest, RandomLayersAreExact) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 40 : 300); ++seed) {
    Random random(seed);
    ConvProblem problem = RandomLayer(random);
    problem.sums = Side::kY;
    if (!Applies(problem).ok()) problem.sums = Side::kNone;
    EXPECT_OK(Verify(problem, seed, rig::IsEmulated() ? 37 : 3)) << problem;
  }
}

TEST_F(HaloDwTest, RefusalsNameTheirCause) {
  const std::string layer = " nhwc n1 i8 o8 p1 ";
  EXPECT_ERROR(Applies("wgrad f32" + layer + "c8 k8 f3"), "16 bits");
  EXPECT_ERROR(Applies("wgrad f16" + layer + "c8 k4 f3"), "whole");
  EXPECT_ERROR(Applies("wgrad f16" + layer + "c8 k8 f3 s3"), "over 2");
  EXPECT_ERROR(Applies("wgrad f16" + layer + "c8 k8 f4 s2"), "3 taps");
  EXPECT_ERROR(Applies("wgrad f16" + layer + "c8 k8 f3 s2 d2"), "no dilation");
  EXPECT_ERROR(Applies("wgrad f16" + layer + "c8 k8"), "one tap");
  EXPECT_ERROR(Applies("wgrad+sum_x f16" + layer + "c8 k8 f3"), "only Y");
  EXPECT_ERROR(Applies("wgrad+sum_y f16 nhwc n1 c8 k8 i8 o14 f3 p4"), "miss");
}

}  // namespace
}  // namespace portafilter
