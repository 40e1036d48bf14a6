#include <string>
#include <utility>

#include "operators/conv/solvers/kernels/depthwise_planar/solvers.h"
#include "tests/support/solver_rig.h"

namespace portafilter {
namespace {

// Everything but the axes.
ConvProblem RandomDepthwise(Random& random) {
  ConvProblem problem;
  problem.type = random.Pick(
      {DataType::kFloat32, DataType::kFloat16, DataType::kBFloat16});
  if (random.OneIn(8)) {
    problem.alignment = static_cast<int>(SizeOf(problem.type));
  }
  ConvGeometry& g = problem.geometry;
  g.batch = random.Between(1, 3);
  g.groups = g.channels = random.Between(1, 3);
  g.filters = g.groups * random.Pick({1, 1, 1, 2});
  RandomizePasses(random, problem);
  return problem;
}

// Often of a size that allows wide accesses, and often padded to keep it.
ConvAxis RandomAxis(Random& random, int64_t longest, int64_t kernel,
                    int64_t stride, int64_t dilation) {
  const int64_t in =
      RoundUp(random.Between(1, longest), random.Pick({1, 1, 2, 4, 8}));
  const int64_t halo = dilation * (kernel - 1);
  const bool same = random.OneIn(2);
  const int64_t head = same ? halo / 2 : random.Between(-2, halo + 2);
  const int64_t tail = same ? halo - head : random.Between(-2, halo + 2);
  return MakeAxis(in, kernel, stride, dilation, head, tail);
}

ConvAxis AnyAxis(Random& random, int64_t longest, int64_t widest_kernel) {
  const int64_t kernel = random.Between(1, widest_kernel);
  const int64_t stride = random.Pick({1, 1, 1, 1, 1, 2, 3});
  const int64_t dilation = random.Pick({1, 1, 1, 1, 2});
  return RandomAxis(random, longest, kernel, stride, dilation);
}

class DepthwisePlanarTest : public SolverTest {};

TEST_F(DepthwisePlanarTest, BandTakesSignals) {
  CheckRandomProblems(DepthwiseBandSolver(), 30, [](Random& random) {
    ConvProblem problem = RandomDepthwise(random);
    problem.geometry.axes[2] = AnyAxis(random, 700, random.Pick({9, 33, 300}));
    return problem;
  });
}

TEST_F(DepthwisePlanarTest, BandTakesImages) {
  CheckRandomProblems(DepthwiseBandSolver(), 40, [](Random& random) {
    ConvProblem problem = RandomDepthwise(random);
    problem.geometry.axes[1] = AnyAxis(random, 36, random.Pick({3, 3, 16}));
    problem.geometry.axes[2] = AnyAxis(random, 70, random.Pick({7, 17, 51}));
    return problem;
  });
}

TEST_F(DepthwisePlanarTest, BandTakesVolumes) {
  CheckRandomProblems(DepthwiseBandSolver(), 20, [](Random& random) {
    ConvProblem problem = RandomDepthwise(random);
    for (ConvAxis& axis : problem.geometry.axes) axis = AnyAxis(random, 7, 4);
    return problem;
  });
}

TEST_F(DepthwisePlanarTest, BandTakesPlanesOfManyTiles) {
  for (const char* problem :
       {"fprop+bias f32 nchw n1 c1 k1 i140x200 o139x198 f4x5 p1x1",
        "wgrad+sum_x f32 nchw n1 c1 k1 i140x200 o139x198 f4x5 p1x1",
        "wgrad+sum_y f16 nchw n2 c1 k1 i20x24 o20x24 f51x51 p25x25"}) {
    EXPECT_TRUE(Solves(DepthwiseBandSolver(), problem)) << problem;
  }
}

ConvProblem RandomLine(Random& random) {
  ConvProblem problem = RandomDepthwise(random);
  const int64_t longest = random.Pick({12, 100, 5000});
  problem.geometry.axes[2] =
      RandomAxis(random, longest, random.Between(1, 8), 1, 1);
  return problem;
}

ConvProblem RandomStrip(Random& random) {
  ConvProblem problem = RandomDepthwise(random);
  const int64_t stride = random.Pick({1, 1, 2, 2, 2, 4, 8});
  const int64_t longest = random.Pick({9, 60});
  for (const int axis : {1, 2}) {
    const int64_t kernel = random.Between(1, 2 * stride + 3);
    problem.geometry.axes[axis] =
        RandomAxis(random, longest, kernel, stride, 1);
  }
  return problem;
}

ConvPolicy NoTensorCores(size_t workspace_limit) {
  return {.deterministic = true,
          .tensor_cores = false,
          .workspace_limit = workspace_limit};
}

TEST_F(DepthwisePlanarTest, Line) {
  CheckRandomProblems(DepthwiseLineSolver(), 80, RandomLine,
                      NoTensorCores(kNoLimit));
  CheckRandomProblems(DepthwiseLineSolver(), 10, RandomLine, NoTensorCores(0));
}

ConvProblem RandomLongLine(Random& random) {
  ConvProblem problem = RandomDepthwise(random);
  const int64_t taps = random.Between(9, random.Pick({20, 100, 900}));
  problem.geometry.axes[2] =
      RandomAxis(random, random.Pick({30, 1300}), taps, 1, 1);
  return problem;
}

TEST_F(DepthwisePlanarTest, Long) {
  CheckRandomProblems(DepthwiseLongSolver(), 60, RandomLongLine,
                      NoTensorCores(kNoLimit));
  CheckRandomProblems(DepthwiseLongSolver(), 10, RandomLongLine,
                      NoTensorCores(0));
}

TEST_F(DepthwisePlanarTest, LongSkipsTheTapsThatMeetOnlyPadding) {
  for (const char* pass : {"fprop+bias", "dgrad", "wgrad"}) {
    const std::string problem =
        StrCat(pass, " f32 nchw n2 c2 k2 g2 i800 o800 f800 p799");
    EXPECT_TRUE(Solves(DepthwiseLongSolver(), problem)) << problem;
  }
}

TEST_F(DepthwisePlanarTest, Strip) {
  CheckRandomProblems(DepthwiseStripSolver(), 120, RandomStrip,
                      NoTensorCores(kNoLimit));
  CheckRandomProblems(DepthwiseStripSolver(), 10, RandomStrip,
                      NoTensorCores(0));
}

TEST_F(DepthwisePlanarTest, RefusalsNameTheirCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"fprop f32 nchw n1 c2 k2 i8 o6 f3", "not depthwise"},
      {"fprop f32 nhwc n1 c2 k2 g2 i8 o6 f3", "not NCHW"},
      {"fprop f64 nchw n1 c2 k2 g2 i8 o6 f3", "float64"},
      {"fprop+softmax f32 nchw n1 c2 k2 g2 i8 o6 f3", "no softmax"},
      {"fprop f16 nchw n65536 c4096 k4096 g4096 i8 o6 f3", "2^31"}};
  for (const ConvSolver* solver :
       {&DepthwiseBandSolver(), &DepthwiseLineSolver(), &DepthwiseLongSolver(),
        &DepthwiseStripSolver()}) {
    for (const auto& [problem, cause] : cases) {
      const std::string message = Solves(*solver, problem).message();
      EXPECT_NE(message.find(cause), std::string::npos) << message;
    }
  }
  EXPECT_FALSE(Solves(DepthwiseBandSolver(), "fprop f32 nchw n1 c1 k1 i8 o6 f3",
                      NoTensorCores(kNoLimit)));
}

}  // namespace
}  // namespace portafilter
