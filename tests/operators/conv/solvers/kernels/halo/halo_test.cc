#include "operators/conv/solvers/kernels/halo/halo.h"

#include <set>
#include <string>
#include <tuple>

#include "operators/conv/solvers/kernels/halo/schedule.h"
#include "operators/conv/solvers/kernels/halo/tiling.h"
#include "tests/support/box_solver_test.h"

namespace portafilter {
namespace {

// A GPU takes all tilings.
size_t OneIn(size_t emulated) { return rig::IsEmulated() ? emulated : 1; }

class HaloTest : public BoxSolverTest<halo::Tiling> {
 protected:
  HaloTest() : BoxSolverTest(HaloSolver(), "fprop f16 nhwc n1 c8 k8") {}

  std::vector<halo::Tiling> Rank(const ConvRequest& request) const override {
    return halo::RankTilings(request, *halo::Layer::Of(request.problem));
  }

  void Note(const ConvProblem& problem, const halo::Tiling& tiling) override {
    const halo::Layer layer = *halo::Layer::Of(problem);
    if (tiling.SkipsTaps(layer) && tiling.jobs > tiling.grid) ++skipping_;
    if (tiling.shape().paired) {
      pairs_.insert(tiling.paired_axis);
    }
    shapes_.insert(tiling.shape_index);
    kinds_.insert({tiling.cooperative, tiling.resident, tiling.form});
  }

  int skipping_ = 0;  // Tilings that skip taps, in several rounds of jobs.
  std::set<int> shapes_;
  std::set<int> pairs_;  // Their axes.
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
           "fprop+statistics f16 nhwc n2 c8 k40 i33x33 o33x33 f3x3 d9x9 p9x9",
           "fprop f16 nhwc n37 c8 k32 i5x5 o3x3 s2x2",
           kJoinedFrames,
           "fprop f16 nhwc n1 c8 k40 i17x9 o17x9 f3x1 p1x0",
           // Each column tile lies in one phase.
           "dgrad+statistics f16 nhwc n1 c32 k8 i18x34 o9x17 f4x4 s2x2 p1x1",
       }) {
    EXPECT_OK(Verify(*ParseProblem(problem))) << problem;
  }
  EXPECT_EQ(shapes_.size(), halo::kSumShapes.size());
  EXPECT_EQ(kinds_.size(), 12U);
}

TEST_F(HaloTest, PairedFragmentsAreExact) {
  for (const char* layer : {
           "fprop+bias+statistics f16 nhwc n1 c72 k40 i35x19 o35x19 f3x3 p1x1",
           "fprop+residual bf16 nhwc n1 c24 k32 i5x9x18 o5x9x18 f3x3x3 p1x1x1",
           "dgrad f16 nhwc n1 c40 k40 i7x10x9 o5x9x9 f3x2x1",
           // Only the other axes have a stride or a dilation.
           "fprop f16 nhwc n1 c8 k8 i7x20x21 o4x19x21 f3x3x2 s2x1x1 d1x1x3",
           "fprop bf16 nhwc n1 c40 k8 i21x30 o21x15 f3x3 s1x2 p1x1",
           // Each phase has three taps.
           "dgrad f16 nhwc n1 c8 k8 i40x18 o20x9 f6x2 s2x2 p2x0",
           "fprop f16 nhwc n1 c8 k16 i19x9 o19x9 f3x3 p1x1 before=scale+silu",
       }) {
    ASSERT_OK_AND_ASSIGN(ConvProblem problem, ParseProblem(layer));
    problem.geometry.batch = rig::IsEmulated() ? 1 : 37;
    pairs_.clear();
    EXPECT_OK(Verify(problem)) << problem;
    EXPECT_FALSE(pairs_.empty()) << problem;
  }
}

TEST_F(HaloTest, PairsAlongEitherAxisWritePlanes) {
  for (const char* layer :
       {"fprop+bias f16 nhwc n2 c8 k24 i35x20 o35x20 f3x3 p1x1",
        "dgrad bf16 nhwc n1 c16 k8 i6x7x28 o6x7x28 f3x3x3 p1x1x1"}) {
    ASSERT_OK_AND_ASSIGN(ConvProblem problem, ParseProblem(layer));
    problem.form(ConvTensor::kOut).strides =
        problem.PlanarStrides(problem.writes);
    EXPECT_OK(Verify(problem)) << problem;
  }
  EXPECT_EQ(pairs_, (std::set<int>{0, 1}));
}

TEST_F(HaloTest, ShortPhasesSkipATapExactly) {
  for (const char* layer : {
           "dgrad f16 nhwc n1 c64 k8 i13x18 o7x9 f3x3 s2x2 p1x1",
           "dgrad+statistics bf16 nhwc n1 c32 k40 i17x11 o8x5 f3x3 s2x2",
           "dgrad+bias f16 nhwc n1 c32 k8 i5x9x8 o3x5x4 f3x3x3 s2x2x2 p1x1x1",
           // Two of three phases are short, and one has only zeros.
           "dgrad f16 nhwc n1 c96 k8 i20x20 o7x7 f4x2 s3x3 d1x3 p1x1",
           "dgrad f16 nhwc n1 c32 k8 i300 o76 f5 s4 p3",
       }) {
    ASSERT_OK_AND_ASSIGN(ConvProblem problem, ParseProblem(layer));
    problem.geometry.batch = rig::IsEmulated() ? 3 : 150;
    skipping_ = 0;
    EXPECT_OK(Verify(problem)) << problem;
    EXPECT_GT(skipping_, 0) << problem;
  }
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
      EXPECT_OK(Verify(*ParseProblem(problem), 0, OneIn(3))) << problem;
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
    EXPECT_OK(Verify(problem, seed, OneIn(13))) << problem;
  }
}

TEST_F(HaloTest, WritesPlanesExactly) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 20 : 100); ++seed) {
    Random random(seed);
    ConvProblem problem = RandomLayer(random);
    if (problem.dgrad()) {
      for (ConvAxis& axis : problem.geometry.axes) axis.stride = 1;
    }
    ConvAxis& width = problem.geometry.axes[2];
    width.in = RoundUp(width.in, halo::kPlanarRun);
    width.out = RoundUp(width.out, halo::kPlanarRun);
    problem.form(ConvTensor::kOut).strides =
        problem.PlanarStrides(problem.writes);
    EXPECT_OK(Verify(problem, seed, OneIn(13))) << problem;
  }
}

TEST(HaloScheduleTest, ShortTilesShareABlock) {
  // The three tiles in the middle have three boxes, and the six others two.
  halo::Layer layer = {};
  layer.axes[2] = {
      .source = 36, .target = 36, .taps = 3, .dilation = 12, .pad = 12};
  const halo::Tiling tiling = {.tile = {1, 1, 4},
                               .tiles = {1, 1, 9},
                               .boxes = {1, 1, 3},
                               .column_tiles = 2,
                               .jobs = 18,
                               .grid = 10};
  // Places p and p + 5 share their blocks, and only place 4 is alone.
  EXPECT_EQ(halo::OrderTiles(layer, tiling),
            (std::vector<uint8_t>{4, 5, 0, 2, 3, 7, 8, 1, 6}));
  layer.axes[2].dilation = layer.axes[2].pad = 1;
  EXPECT_TRUE(halo::OrderTiles(layer, tiling).empty());
}

TEST(HaloScheduleTest, EachRoundTakesABlockToTheNextPhase) {
  halo::Layer layer = {};
  layer.axes[1] = layer.axes[2] = {.taps = 2, .phases = 2, .short_phases = 1};
  halo::Tiling tiling = {.follows_phase = true,
                         .boxes = {1, 2, 2},
                         .column_tiles = 4,
                         .grid = 132};
  EXPECT_EQ(halo::ColumnTurn(layer, tiling), 1);
  // The grid moves a block on by 4 of the 8, and a phase has 2.
  tiling.column_tiles = 8;
  EXPECT_EQ(halo::ColumnTurn(layer, tiling), 6);
  // One box serves all taps, so all jobs are as long, and weights may stay.
  tiling.boxes = {1, 1, 1};
  EXPECT_EQ(halo::ColumnTurn(layer, tiling), 0);
}

TEST_F(HaloTest, RefusalsNameTheirCause) {
  const std::string layer = " nhwc n1 i8 o8 ";
  EXPECT_ERROR(Applies("fprop f32" + layer + "c8 k8"), "16 bits");
  EXPECT_ERROR(Applies("fprop f16" + layer + "c16 k16 g2"), "one group");
  EXPECT_ERROR(Applies("fprop f16" + layer + "c16 k8 joined=4"), "whole");
  EXPECT_ERROR(Applies("fprop+residual f16" + layer + "c8 k3"), "whole");
  EXPECT_ERROR(Applies("fprop f16" + layer + "c8 k8 a8"), "aligned");
  EXPECT_ERROR(Applies("fprop f16" + layer + "c8 k8 out=@128x1x0x0x16"),
               "strided");
  EXPECT_ERROR(Applies("fprop f16 nhwc n1 i6 o6 c8 k8 out=@48x6x6x6x1"),
               "runs of 4");
}

}  // namespace
}  // namespace portafilter
