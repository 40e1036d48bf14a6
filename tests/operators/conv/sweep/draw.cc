#include "tests/operators/conv/sweep/draw.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "tests/support/conv_reference.h"

namespace portafilter {
namespace {

enum class Family {
  kDense,
  kGrouped,
  kDepthwise,
  kFewChannels,
  kPointwise,
  kPatches
};

enum class Quirk {
  kNone,
  kOnePosition,  // With a batch in the thousands.
  kOneColumn,    // Some axis of Y has one position.
  kLargeBatch,
  kStrideAndDilation,
  kPadsBeyondKernel,
};

double LogUniform(Random& random, double least, double most) {
  constexpr int kSteps = 1 << 20;
  return least *
         std::pow(std::max(most / least, 1.0),
                  static_cast<double>(random.Between(0, kSteps)) / kSteps);
}

int64_t AnyUpTo(Random& random, double least, double most) {
  return static_cast<int64_t>(LogUniform(random, least, most + 1));
}

// Half of them fill whole vectors.
int64_t Channels(Random& random, double least, double most) {
  const int64_t count = AnyUpTo(random, least, most);
  return random.OneIn(2) ? count : RoundUp(count, 8);
}

void DrawWindow(Random& random, Family family, Quirk quirk, SweepCase& test) {
  const bool square = !random.OneIn(3);
  const bool unequal = random.OneIn(5);
  const int64_t longest = test.rank == 1 ? 33 : 15 - 3 * test.rank;
  ConvAxis axis;
  int64_t tail = 0;
  for (int a = 3 - test.rank; a < 3; ++a) {
    if (!square || a == 3 - test.rank) {
      axis = {.kernel = random.OneIn(2) ? 3 : AnyUpTo(random, 1, longest),
              .stride = random.Pick({1, 1, 1, 1, 2, 2, 3, 4}),
              .dilation = random.OneIn(6) ? random.Between(2, 4) : 1};
      if (family == Family::kDepthwise && test.rank == 1 && random.OneIn(3))
        axis = {.kernel = AnyUpTo(random, 9, 900)};
      if (quirk == Quirk::kStrideAndDilation) {
        axis.stride = random.Between(2, 5);
        axis.dilation = random.Between(2, test.rank == 1 ? 12 : 5);
      }
      if (family == Family::kPointwise)
        axis = {.stride = random.Pick({1, 1, 1, 1, 2, 4})};
      if (family == Family::kPatches)
        axis = {.kernel = axis.stride, .stride = axis.stride};
      if (axis.kernel == 1) axis.dilation = 1;
      const int64_t reach = axis.reach();
      axis.pad = random.Pick<int64_t>({0, reach / 2, reach / 2, reach - 1});
      if (family == Family::kPatches) axis.pad = 0;
      if (quirk == Quirk::kPadsBeyondKernel)
        axis.pad = reach + random.Between(0, 3);
      tail = unequal ? random.Between(0, axis.pad + 1) : axis.pad;
    }
    test.problem.geometry.axes[a] = axis;
    test.tail_pads[a] = tail;
  }
}

void DrawChannels(Random& random, Family family, double most_weights,
                  ConvGeometry& g) {
  const double pairs =
      std::max(1.0, most_weights / static_cast<double>(g.taps()));
  const double widest = std::clamp(std::sqrt(pairs), 20.0, 700.0);
  int64_t channels = Channels(random, 8, widest);
  int64_t filters = Channels(random, 8, widest);
  g.groups = random.OneIn(5) ? random.Between(2, 4) : 1;
  if (family == Family::kGrouped) {
    channels =
        random.OneIn(2) ? 1 << random.Between(1, 5) : AnyUpTo(random, 2, 32);
    filters = random.OneIn(2) ? channels : AnyUpTo(random, 1, 32);
    g.groups = AnyUpTo(random, 2, std::min(64.0, widest / 4));
  } else if (family == Family::kDepthwise) {
    g.groups = Channels(random, 1, 2 * widest);
    channels = 1;
    filters = random.Pick({1, 1, 1, 1, 2, 3});
  } else if (family == Family::kFewChannels) {
    g.groups = 1;
    (random.OneIn(4) ? filters : channels) = random.Pick({1, 1, 2, 3, 3, 4, 7});
    if (random.OneIn(4)) filters = random.Between(1, 9);
  } else if (random.OneIn(10)) {
    (random.OneIn(2) ? filters : channels) *= 4;
  }
  g.channels = g.groups * channels;
  g.filters = g.groups * filters;
}

// Shares that many positions of Y out among the batch and the axes.
void DrawSizes(Random& random, Quirk quirk, double positions, SweepCase& test) {
  ConvGeometry& g = test.problem.geometry;
  const bool many = quirk == Quirk::kOnePosition || quirk == Quirk::kLargeBatch;
  g.batch = many ? AnyUpTo(random, std::min(positions, 1000.0),
                           std::min(positions, 9000.0))
                 : AnyUpTo(random, 1, std::min(positions / 8, 150.0));
  positions /= static_cast<double>(g.batch);
  const int64_t single =
      quirk == Quirk::kOneColumn ? random.Between(3 - test.rank, 2) : -1;
  for (int a = 3 - test.rank; a < 3; ++a) {
    ConvAxis& axis = g.axes[a];
    const double even = std::pow(positions, 1.0 / (3 - a));
    axis.out = std::max<int64_t>(
        1, AnyUpTo(random, even / 2, a == 2 ? even : 2 * even));
    if (axis.out > 8 && random.OneIn(3)) axis.out = axis.out / 8 * 8;
    if (quirk == Quirk::kOnePosition || a == single) axis.out = 1;
    positions /= static_cast<double>(axis.out);
    const int64_t covered = (axis.out - 1) * axis.stride + axis.reach();
    if (axis.pad + test.tail_pads[a] >= covered) {
      axis.pad = test.tail_pads[a] = random.Between(0, (covered - 1) / 2);
    }
    axis.in = covered - axis.pad - test.tail_pads[a] +
              random.Between(0, axis.stride - 1);
  }
}

std::string DrawSolver(Random& random, Family family, bool planar) {
  switch (random.OneIn(3) ? Family::kDense : family) {
    case Family::kGrouped:
      return random.Pick({"narrow_groups", "narrow_groups", "halo_groups"});
    case Family::kDepthwise:
      return planar ? random.Pick({"depthwise_line", "depthwise_strip",
                                   "depthwise_band", "depthwise_long"})
                    : random.Pick({"depthwise_nhwc", "via_nchw",
                                   "narrow_groups", "halo_groups"});
    case Family::kFewChannels:
      return "few_channels";
    case Family::kPointwise:
      return random.Pick({"thin_pointwise", "pointwise", "patches", "warpgroup",
                          "halo", "few_rows", "patch_gradients"});
    case Family::kPatches:
      return random.Pick({"patches", "patches", "patch_gradients"});
    default:
      return random.OneIn(2) && family == Family::kDense
                 ? random.Pick(
                       {"warpgroup", "halo", "halo_dw", "strided_signal"})
                 : random.Pick({"via_nhwc", "via_nhwc", "batch_split",
                                "batch_split", "cudnn", "cudnn", "split",
                                "epilogue", "explicit_padding", "realign",
                                "direct"});
  }
}

void DrawPolicy(Random& random, Family family, SweepCase& test) {
  ConvPolicy& policy = test.policy;
  policy.deterministic = random.OneIn(6);
  policy.search = !policy.deterministic && random.OneIn(400);
  policy.tensor_cores = !random.OneIn(10);
  policy.float16_compute = !test.transposed && random.OneIn(20);
  if (random.OneIn(3)) {
    policy.limit_is_stated = true;
    policy.workspace_limit = random.Pick<size_t>(
        {0, 1 << 18, 1 << 20, 4 << 20, 8 << 20, kNoLimit, kNoLimit});
  }
  if (random.OneIn(3)) {
    policy.solver =
        DrawSolver(random, family, test.problem.order == Order::kNchw);
  } else if (random.OneIn(25)) {
    // Transforms are inexact, and a forced gradient may sum in the tensors'
    // type.
    policy.forced[kFprop] = static_cast<int>(random.Between(0, 2));
    if (SizeOf(test.problem.type) > 2) {
      policy.forced[kWgrad] = random.Pick({0, 1, 3});
      policy.forced[kDgrad] = random.Pick({0, 1});
    }
  }
}

void DropStrides(SweepCase& test) {
  for (int a = 0; a < 3; ++a) {
    ConvAxis& axis = test.problem.geometry.axes[a];
    const int64_t in =
        axis.out - 1 + axis.reach() - axis.pad - test.tail_pads[a];
    if (in < 1) continue;
    axis.in = in;
    axis.stride = 1;
  }
}

void SuitHaloDw(SweepCase& test) {
  if (!test.problem.wgrad) {
    test.problem = {.geometry = test.problem.geometry, .wgrad = true};
    test.transposed = false;
  }
  const ConvGeometry& g = test.problem.geometry;
  const bool takes_strides =
      std::ranges::max(g.axes, {}, &ConvAxis::stride).stride <= 2 &&
      (g.width().stride == 1 ||
       (g.width().kernel == 3 && g.width().dilation == 1));
  if (!takes_strides) DropStrides(test);
}

void SuitHaloGroups(Random& random, SweepCase& test) {
  ConvGeometry& g = test.problem.geometry;
  const int64_t taps = random.Pick({3, 3, 5, 7});
  const int64_t width = 1 << random.Between(0, taps == 3 ? 5 : 3);
  g.channels = g.filters = RoundUp(g.channels, std::max<int64_t>(2 * width, 8));
  g.groups = g.channels / width;
  test.rank = 2;
  test.tail_pads = {0, taps / 2, taps / 2};
  g.axes[0] = {};
  for (ConvAxis* axis : {&g.axes[1], &g.axes[2]}) {
    *axis = {
        .in = axis->out, .out = axis->out, .kernel = taps, .pad = taps / 2};
  }
}

void SuitPatchGradients(SweepCase& test) {
  ConvProblem& problem = test.problem;
  const Side read = test.transposed ? Side::kX : Side::kY;
  problem = {.geometry = problem.geometry,
             .writes = Opposite(read),
             .wgrad = true,
             .sums = problem.has_bias_gradient() ? read : Side::kNone};
  test.tail_pads = {};
  for (ConvAxis& axis : problem.geometry.axes) {
    axis = {axis.out * axis.kernel, axis.out, axis.kernel, axis.kernel};
  }
}

void SuitStridedSignal(SweepCase& test) {
  ConvGeometry g = test.problem.geometry;
  g = {g.batch,
       std::max<int64_t>(RoundUp(g.group_channels(), 8), 64),
       std::max<int64_t>(g.group_filters(), 64),
       1,
       {ConvAxis(), ConvAxis(), g.width()}};
  g.axes[2].in *= test.problem.geometry.height().in;
  test.rank = 1;
  test.tail_pads[0] = test.tail_pads[1] = 0;
  test.transposed = false;
  ConvAxis& width = g.axes[2];
  if (!test.problem.wgrad && test.problem.has_data_pass()) {
    const int64_t taps = std::clamp<int64_t>(width.kernel, 2, 4);
    test.tail_pads[2] = (taps - 1) / 2;
    width = MakeAxis(RoundUp(width.in, 8), taps, 2, 1, test.tail_pads[2],
                     test.tail_pads[2]);
    test.problem = {
        .geometry = g, .writes = Side::kY, .bias = test.problem.bias};
    return;
  }
  const int64_t kernel = std::max<int64_t>(width.kernel, 2);
  width = MakeAxis(RoundUp(std::max(width.in, kernel * width.dilation), 8),
                   kernel, 2, width.dilation, width.pad, test.tail_pads[2]);
  test.problem = {
      .geometry = g,
      .writes = test.problem.wgrad && test.problem.has_data_pass()
                    ? Side::kX
                    : Side::kNone,
      .wgrad = true,
      .sums = test.problem.has_bias_gradient() ? Side::kY : Side::kNone};
}

// Chance alone seldom meets all the conditions of these solvers.
void SuitForcedSolver(Random& random, SweepCase& test) {
  const std::string& solver = test.policy.solver;
  if (solver == "strided_signal") {
    SuitStridedSignal(test);
    test.problem.type = random.Pick({DataType::kFloat16, DataType::kBFloat16});
  }
  if (solver != "halo_dw" && solver != "halo_groups" &&
      solver != "patch_gradients") {
    return;
  }
  ConvGeometry& g = test.problem.geometry;
  if (solver == "halo_groups") {
    SuitHaloGroups(random, test);
  } else {
    g = {g.batch, RoundUp(g.group_channels(), 8), RoundUp(g.group_filters(), 8),
         1, g.axes};
    solver == "halo_dw" ? SuitHaloDw(test) : SuitPatchGradients(test);
  }
  test.problem.type = random.Pick({DataType::kFloat16, DataType::kBFloat16});
  test.problem.order = Order::kNhwc;
}

void DrawPlacements(Random& random, SweepCase& test) {
  ConvProblem& problem = test.problem;
  const auto element = static_cast<int>(SizeOf(problem.type));
  const bool shifted = random.OneIn(6);
  const bool mixed = random.OneIn(8);
  for (SweepCase::Placement& placement : test.placements) {
    placement.order = mixed && random.OneIn(2)
                          ? random.Pick({Order::kNchw, Order::kNhwc})
                          : problem.order;
    placement.offset_bytes =
        shifted && random.OneIn(2)
            ? element * static_cast<int>(random.Between(1, 16 / element))
            : 0;
    problem.alignment = std::gcd(problem.alignment, placement.offset_bytes);
  }
}

}  // namespace

SweepCase DrawCase(uint64_t seed, double most_products) {
  Random random(seed);
  SweepCase test = {.seed = seed, .rank = random.Pick({1, 2, 2, 2, 3})};
  ConvProblem& problem = test.problem;
  problem.type = random.OneIn(16)
                     ? DataType::kFloat64
                     : random.Pick({DataType::kFloat32, DataType::kFloat16,
                                    DataType::kBFloat16});
  problem.order = random.Pick({Order::kNchw, Order::kNhwc});
  const auto family = static_cast<Family>(
      random.Pick({0, 0, 0, 0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5}));
  const auto quirk =
      static_cast<Quirk>(random.OneIn(2) ? 0 : random.Between(1, 5));
  const double products =
      LogUniform(random, most_products / 1000, most_products);

  DrawWindow(random, family, quirk, test);
  ConvGeometry& g = problem.geometry;
  DrawChannels(random, family, products / (quirk == Quirk::kNone ? 200 : 2000),
               g);
  // Layers with little arithmetic are bounded by their tensors instead.
  int64_t values_of_a_position = g.channels;
  for (const ConvAxis& axis : g.axes) {
    values_of_a_position *= quirk == Quirk::kNone
                                ? axis.stride
                                : std::max(axis.stride, axis.reach());
  }
  const double cost = static_cast<double>(
      std::max(g.w_size(), 40 * std::max(values_of_a_position, g.filters)));
  DrawSizes(random, quirk, std::max(products / cost, 1.0), test);

  RandomizePasses(random, problem);
  if (problem.wgrad || problem.has_bias_gradient()) {
    test.transposed =
        problem.has_data_pass() ? problem.fprop() : problem.sums == Side::kX;
  } else {
    test.transposed = problem.dgrad();
    // It is the input after the bias.
    problem.bias = problem.bias || problem.residual;
  }
  DrawPolicy(random, family, test);
  SuitForcedSolver(random, test);
  DrawPlacements(random, test);
  return test;
}

}  // namespace portafilter
