#include "operators/conv/solvers/kernels/halo/halo.h"

#include <set>
#include <string>
#include <tuple>

#include "operators/conv/solvers/kernels/halo/plan.h"
#include "operators/conv/verify/exact_check.h"
#include "tests/support/solver_rig.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

class HaloTest : public SolverTest {
 protected:
  void SetUp() override {
    SolverTest::SetUp();
    if (IsSkipped()) return;
    const Status built = Applies("fprop f16 nhwc n1 c8 k8");
    if (!built.ok()) GTEST_SKIP() << built;
  }

  static Status Applies(const std::string& text) {
    PF_ASSIGN_OR_RETURN(const ConvProblem problem, ParseProblem(text));
    PF_ASSIGN_OR_RETURN(const ConvRequest request,
                        rig::MakeRequest(problem, RigPolicy()));
    return HaloSolver().CheckApplicable(request);
  }

  // Compares every value on small integers. The emulator takes one in
  // `emulated_step` of the tilings, and a GPU all. Few blocks share the tiles,
  // so that each goes round its rings.
  Status Verify(const ConvProblem& problem, size_t first,
                size_t emulated_step) {
    PF_ASSIGN_OR_RETURN(ConvRequest request,
                        rig::MakeRequest(problem, RigPolicy()));
    request.gpu.multiprocessors = 2 + first % 2;
    PF_ASSIGN_OR_RETURN(const halo::Layer layer, halo::Layer::Of(problem));
    PF_ASSIGN_OR_RETURN(ExactCheck check,
                        ExactCheck::Create({rig::MemoryDevice()}, request));
    const auto tilings = halo::RankTilings(request, layer);
    if (tilings.empty()) return InternalError("there is no tiling");
    const size_t step = rig::IsEmulated() ? emulated_step : 1;
    for (size_t i = first % std::min(step, tilings.size()); i < tilings.size();
         i += step) {
      const halo::Tiling& tiling = tilings[i];
      PF_ASSIGN_OR_RETURN(const ConvPlan plan,
                          halo::MakePlan(problem, layer, tiling));
      PF_RETURN_IF_ERROR(check.Verify(plan).WithContext(tiling.Name()));
      shapes_.insert(tiling.shape_index);
      kinds_.insert({tiling.cooperative, tiling.resident, tiling.form});
    }
    return OkStatus();
  }

  std::set<int> shapes_;
  std::set<std::tuple<bool, bool, halo::Form>> kinds_;
};

ConvProblem RandomLayer(Random& random) {
  const bool small = rig::IsEmulated();
  ConvProblem problem = {
      .type = random.Pick({DataType::kFloat16, DataType::kBFloat16}),
      .order = Order::kNhwc,
      .writes = random.OneIn(3) ? Side::kX : Side::kY,
      .bias = random.OneIn(2)};
  ConvGeometry& g = problem.geometry;
  g.batch = random.Between(1, 3);
  const int64_t read = 8 * random.Between(1, small ? 11 : 40);
  const int64_t written = random.OneIn(6)
                              ? random.Between(1, 20)
                              : 8 * random.Between(1, small ? 9 : 40);
  g.channels = problem.fprop() ? read : written;
  g.filters = problem.fprop() ? written : read;
  const int64_t rank = random.Between(1, 3);
  const int64_t longest =
      (rank == 1 ? 300 : (rank == 2 ? 20 : 7)) * (small ? 1 : 3);
  const bool pointwise = random.OneIn(5);
  for (int64_t axis = 3 - rank; axis < 3; ++axis) {
    const int64_t in = random.Between(1, longest);
    const int64_t kernel = random.Between(1, 6 - rank);
    const int64_t stride = random.Pick({1, 1, 1, 2, rank == 3 ? 2 : 3});
    const int64_t dilation = random.Pick({1, 1, 2, rank == 3 ? 1 : 9});
    const int64_t head = random.Between(-1, (kernel - 1) * dilation);
    g.axes[axis] = pointwise ? MakeAxis(in, 1, 1, 1, 0, 0)
                             : MakeAxis(in, kernel, stride, dilation, head,
                                        random.Between(-1, head + 1));
  }
  problem.residual = written % 8 == 0 && random.OneIn(3);
  if (random.OneIn(3)) problem.activation = RandomPointwiseActivation(random);
  problem.constant_filter = random.OneIn(2);
  return problem;
}

TEST_F(HaloTest, PlainLayersMatchTheReference) {
  for (const char* problem : {
           "fprop+bias+relu f16 nhwc n2 c40 k24 i11x9 o11x9 f3x3 p1x1",
           "fprop+residual+gelu bf16 nhwc n2 c72 k40 i7x5 o7x5",
           "fprop+tanh f16 nhwc n2 c16 k3 i90 o90 f7 d3 p9",
           "dgrad+bias f16 nhwc n2 c8 k16 i12x10 o6x5 f4x4 s2x2 p1x1",
           "dgrad bf16 nhwc n2 c8 k8 i3x6x6 o2x3x3 f3x3x3 s2x2x2 p1x1x1",
       }) {
    EXPECT_TRUE(Solves(HaloSolver(), problem)) << problem;
  }
}

TEST_F(HaloTest, EveryKernelIsExact) {
  constexpr const char* kJoinedFrames =
      "fprop bf16 nhwc n2 c40 k8 i5x9x9 o4x9x9 f3x3x3 p1x1x1 "
      "joined_frames=3x1 before=scale+silu";
  for (const char* problem : {
           "fprop+statistics f16 nhwc n2 c40 k264 i150 o150",
           "fprop+statistics bf16 nhwc n1 c40 k136 i17x9 o17x9 f2x2",
           // Long enough for the weights to go round their ring.
           "fprop f16 nhwc n1 c520 k32 i8x20 o8x20 f3x3 p1x1",
           "fprop f16 nhwc n1 c8 k8 i2100 o700 f3 s3 d40 p40",
           // Tiles span samples, and skip the taps that meet only padding.
           "fprop+residual f16 nhwc n70 c8 k136 i3x3 o3x3 f3x3 d2x2 p2x2",
           "fprop f16 nhwc n37 c8 k32 i5x5 o3x3 s2x2",
           kJoinedFrames,
           // Each column tile lies in one phase.
           "dgrad+statistics f16 nhwc n1 c32 k8 i18x34 o9x17 f4x4 s2x2 p1x1",
       }) {
    EXPECT_OK(Verify(*ParseProblem(problem), 0, 1)) << problem;
  }
  EXPECT_EQ(shapes_.size(), halo::kSumShapes.size());
  EXPECT_EQ(kinds_.size(), 12U);
}

TEST_F(HaloTest, EachUsualPrologueIsExact) {
  for (const char* type : {"f16", "bf16"}) {
    for (const char* steps :
         {"sample_scale+sample_shift+silu", "scale+shift+relu",
          "leaky_relu:0.1", "shift+leaky_relu:1.5", "sample_scale", "snake",
          "scale+snake"}) {
      const std::string problem =
          StrCat("fprop ", type,
                 " nhwc n3 c72 k8 i19x9 o19x9 f3x3 p1x1 before=", steps);
      EXPECT_OK(Verify(*ParseProblem(problem), 0, 3)) << problem;
    }
  }
}

TEST_F(HaloTest, RandomFusionsAreExact) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 80 : 400); ++seed) {
    Random random(seed);
    ConvProblem problem = RandomLayer(random);
    RandomizeFusions(random, /*channel_step=*/8, problem);
    if (problem.layout(problem.writes).channels % 8 != 0) {
      problem = problem.WithPreparedInput().Plain();
    }
    EXPECT_OK(Verify(problem, seed, 13)) << problem;
  }
}

TEST_F(HaloTest, RefusalsNameTheirCause) {
  const std::string layer = " nhwc n1 i8 o8 ";
  EXPECT_ERROR(Applies("fprop f32" + layer + "c8 k8"), "16 bits");
  EXPECT_ERROR(Applies("fprop f16" + layer + "c16 k16 g2"), "one group");
  EXPECT_ERROR(Applies("fprop f16" + layer + "c16 k8 joined=4"), "whole");
  EXPECT_ERROR(Applies("fprop+residual f16" + layer + "c8 k3"), "whole");
  EXPECT_ERROR(Applies("fprop f16" + layer + "c8 k8 a8"), "aligned");
}

}  // namespace
}  // namespace portafilter
