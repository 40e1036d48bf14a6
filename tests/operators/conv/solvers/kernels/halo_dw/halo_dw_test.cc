#include "operators/conv/solvers/kernels/halo_dw/halo_dw.h"

#include <set>
#include <string>
#include <tuple>

#include "operators/conv/solvers/kernels/halo_dw/plan.h"
#include "operators/conv/verify/exact_check.h"
#include "tests/support/solver_rig.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

Status Applies(const std::string& text) {
  PF_ASSIGN_OR_RETURN(const ConvProblem problem, ParseProblem(text));
  PF_ASSIGN_OR_RETURN(const ConvRequest request,
                      rig::MakeRequest(problem, RigPolicy()));
  return HaloDwSolver().CheckApplicable(request);
}

class HaloDwTest : public SolverTest {
 protected:
  void SetUp() override {
    SolverTest::SetUp();
    if (IsSkipped()) return;
    const Status built = Applies("wgrad f16 nhwc n1 c8 k8 i9 o7 f3");
    if (!built.ok()) GTEST_SKIP() << built;
  }

  // Compares every value on small integers, for one tiling in `step`. Few
  // blocks share the tiles, so that each goes round its ring.
  Status Verify(const ConvProblem& problem, int seed, size_t step) {
    PF_ASSIGN_OR_RETURN(ConvRequest request,
                        rig::MakeRequest(problem, RigPolicy()));
    request.gpu.multiprocessors = 2 + seed % 3 * 3;
    PF_ASSIGN_OR_RETURN(ExactCheck check,
                        ExactCheck::Create({rig::MemoryDevice()}, request));
    const auto tilings = halo_dw::RankTilings(request);
    if (tilings.empty()) return InternalError("there is no tiling");
    for (size_t i = seed % std::min(step, tilings.size()); i < tilings.size();
         i += step) {
      const halo_dw::Tiling& tiling = tilings[i];
      PF_ASSIGN_OR_RETURN(const ConvPlan plan,
                          halo_dw::MakePlan(problem, tiling));
      PF_RETURN_IF_ERROR(check.Verify(plan).WithContext(tiling.Name()));
      kinds_.insert({tiling.block_channels, tiling.block_filters,
                     tiling.products() > halo_dw::kMultipliers});
      laps_ = laps_ || problem.geometry.batch * halo_dw::Volume(tiling.tiles) >
                           int64_t{2} * tiling.parts * tiling.stages;
    }
    return OkStatus();
  }

  std::set<std::tuple<int, int, bool>> kinds_;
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
    g.axes[axis] = MakeAxis(random.Between(1, longest), kernel, 1, dilation,
                            head, random.Between(-1, head + 1));
  }
  return problem;
}

TEST_F(HaloDwTest, MatchesTheReference) {
  for (const char* problem : {
           "wgrad f16 nhwc n2 c40 k24 i11x9 o11x9 f3x3 p1x1",
           "wgrad bf16 nhwc n2 c16 k8 i90 o90 f7 d3 p9",
       }) {
    EXPECT_TRUE(Solves(HaloDwSolver(), problem)) << problem;
  }
}

TEST_F(HaloDwTest, EveryKernelIsExact) {
  for (const char* problem : {
           "wgrad f16 nhwc n1 c40 k40 i2x5x9 o2x5x9 f3x3x3 p1x1x1",
           "wgrad bf16 nhwc n40 c8 k8 i3x17 o3x17 f3x3 p1x1",
           // No tap meets X.
           "wgrad f16 nhwc n2 c8 k8 i3 o2 f2 p9",
       }) {
    EXPECT_OK(Verify(*ParseProblem(problem), 0, 1)) << problem;
  }
  EXPECT_EQ(kinds_.size(), 6U);
  EXPECT_TRUE(laps_);
}

TEST_F(HaloDwTest, RandomLayersAreExact) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 40 : 300); ++seed) {
    Random random(seed);
    const ConvProblem problem = RandomLayer(random);
    EXPECT_OK(Verify(problem, seed, rig::IsEmulated() ? 37 : 3)) << problem;
  }
}

TEST_F(HaloDwTest, RefusalsNameTheirCause) {
  const std::string layer = " nhwc n1 i8 o8 p1 ";
  EXPECT_ERROR(Applies("wgrad f32" + layer + "c8 k8 f3"), "16 bits");
  EXPECT_ERROR(Applies("wgrad f16" + layer + "c8 k4 f3"), "whole");
  EXPECT_ERROR(Applies("wgrad f16" + layer + "c8 k8 f3 s2"), "stride");
  EXPECT_ERROR(Applies("wgrad f16" + layer + "c8 k8"), "one tap");
}

}  // namespace
}  // namespace portafilter
