#include "operators/conv/solvers/kernels/narrow_groups/narrow_groups.h"

#include <string>
#include <utility>

#include "tests/support/solver_rig.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

class NarrowGroupsTest : public SolverTest {};

// Sets the axes of a small problem of any rank.
void DrawAxes(Random& random, int64_t largest_kernel, ConvGeometry& g) {
  const int64_t rank = random.Pick({1, 2, 2, 2, 3});
  const bool same = random.OneIn(2);
  g.axes = {};
  for (int64_t axis = 3 - rank; axis < 3; ++axis) {
    const int64_t in = random.Between(1, rank == 1 ? 70 : 36 - 10 * rank);
    const int64_t kernel = random.Between(1, rank == 3 ? 3 : largest_kernel);
    const int64_t stride = same ? 1 : random.Pick({1, 1, 2, 2, 3});
    const int64_t dilation = random.Pick({1, 1, 1, 1, 2, rank == 1 ? 9 : 3});
    const int64_t head = same ? kernel / 2 * dilation : random.Between(-1, 3);
    const int64_t tail =
        same ? (kernel - 1) * dilation - head : random.Between(-1, 3);
    g.axes[axis] = MakeAxis(in, kernel, stride, dilation, head, tail);
  }
}

TEST_F(NarrowGroupsTest, Groups) {
  CheckRandomProblems(NarrowGroupsSolver(), 40, [](Random& random) {
    ConvProblem problem = RandomProblem(random);
    ConvGeometry& g = problem.geometry;
    const int64_t width = random.Pick({1, 2, 3, 4, 4, 6, 8, 8, 16, 24});
    g.groups = random.Between(2, 1 + 32 / width);
    g.channels = g.groups * width;
    g.filters = g.groups * (random.OneIn(3) ? random.Between(1, 8) : width);
    DrawAxes(random, 4, g);
    return problem;
  });
}

TEST_F(NarrowGroupsTest, Depthwise) {
  CheckRandomProblems(NarrowGroupsSolver(), 30, [](Random& random) {
    ConvProblem problem = RandomProblem(random);
    ConvGeometry& g = problem.geometry;
    problem.order = Order::kNhwc;
    g.groups = g.channels = g.filters = random.Pick({3, 8, 10, 16, 24, 40});
    DrawAxes(random, 9, g);
    return problem;
  });
}

TEST_F(NarrowGroupsTest, WholeBackwardPassInOneKernel) {
  for (const char* problem :
       {"dgrad+wgrad+sum_y bf16 nhwc n2 c16 k16 g16 i15x18 o15x18 f7x7 p3x3",
        "dgrad+wgrad+sum_y f32 nchw n3 c16 k16 g2 i9x20 o9x20 f3x3 p1x1",
        "fprop+wgrad+sum_x f16 nhwc n5 c32 k32 g2 i7x7 o7x7 f3x3 p1x1",
        "dgrad+wgrad f16 nhwc n2 c16 k16 g4 i16x16 o8x8 f5x5 s2x2 p2x2"}) {
    EXPECT_TRUE(Solves(NarrowGroupsSolver(), problem)) << problem;
  }
}

// A block locates its tiles a batch at a time, and so needs several here.
TEST_F(NarrowGroupsTest, BlocksWithManyTiles) {
  ConvPolicy one_worker = RigPolicy();
  one_worker.workspace_limit = 8 * 9 * sizeof(float);
  EXPECT_TRUE(Solves(NarrowGroupsSolver(),
                     "dgrad+wgrad f16 nhwc n2 c8 k8 g8 i20x3x3 o20x3x3 f1x3x3 "
                     "p0x1x1",
                     one_worker));
}

TEST_F(NarrowGroupsTest, SaysWhyItRefuses) {
  const std::pair<const char*, const char*> cases[] = {
      {"fprop f64 nhwc n1 c8 k8 g2 i8 o6 f3", "float64"},
      {"fprop f16 nhwc n1 c8 k8 i8 o6 f3", "groups of at most"},
      {"fprop f16 nhwc n1 c80 k80 g2 i8 o6 f3", "groups of at most"},
      {"fprop f16 nchw n1 c8 k8 g8 i8 o6 f3", "only in NHWC"},
      {"fprop+softmax f16 nhwc n1 c8 k8 g2 i8 o6 f3", "no softmax"},
      {"dgrad f16 nhwc n1 c8 k8 g2 i9 o3 f3 s2 d2", "stride and a dilation"},
      {"dgrad+wgrad+sum_y f16 nhwc n1 c8 k8 g2 i9 o4 f3 s2", "bias gradient"},
      {"fprop f16 nhwc n1 c8 k8 g2 i20000x20000 o20000x20000 f1x1",
       "too large"},
      {"fprop f32 nhwc n1 c64 k64 g2 i40x40 o20x20 f21x21", "shared memory"}};
  for (const auto& [problem, reason] : cases) {
    const std::string message = Solves(NarrowGroupsSolver(), problem).message();
    EXPECT_NE(message.find(reason), std::string::npos) << message;
  }
  EXPECT_FALSE(Solves(NarrowGroupsSolver(),
                      "fprop f16 nhwc n1 c8 k8 g2 i8 o6 f3",
                      {.tensor_cores = false}));
}

TEST_F(NarrowGroupsTest, RejectsConfigsThatDoNotFit) {
  struct NoPlanner : InnerPlanner {
    StatusOr<ConvPlan> Plan(const ConvProblem& /*problem*/,
                            size_t /*reserved*/) override {
      return InternalError("a kernel has no inner problem");
    }
  } inner;
  ASSERT_OK_AND_ASSIGN(const ConvProblem problem,
                       ParseProblem("fprop f16 nhwc n1 c8 k8 g2 i8 o6 f3"));
  ASSERT_OK_AND_ASSIGN(const ConvRequest request,
                       rig::MakeRequest(problem, RigPolicy()));
  EXPECT_TRUE(
      NarrowGroupsSolver().Build(request, "g2_n1_h1_w6_t4_s1", inner).ok());
  for (const char* config :
       {"", "g2", "g1_n1_h1_w6_t4_s1", "g2_n0_h1_w6_t4_s1",
        "g2_n1_h1_w6_t13_s1", "g2_n1_h1_w6_t4_s3", "g512_n512_h512_w512_t4_s1",
        "x2_n1_h1_w6_t4_s1"}) {
    EXPECT_EQ(
        NarrowGroupsSolver().Build(request, config, inner).status().code(),
        StatusCode::kInvalidArgument)
        << config;
  }
}

}  // namespace
}  // namespace portafilter
