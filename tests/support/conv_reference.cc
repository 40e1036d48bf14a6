#include "tests/support/conv_reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace portafilter {
namespace {

// Keeps values that round to a float16 subnormal from counting as errors.
constexpr double kLeastSize = 1e-4;

struct Indexer {
  size_t operator()(int64_t outer, int64_t channel, int64_t position) const {
    return channels_last ? (outer * positions + position) * channels + channel
                         : (outer * channels + channel) * positions + position;
  }

  bool channels_last;
  int64_t channels;
  int64_t positions;
};

Indexer IndexerOf(const ConvProblem& problem, Side side) {
  const ConvGeometry& g = problem.geometry;
  const bool last = problem.order == Order::kNhwc;
  return side == Side::kX ? Indexer{last, g.channels, g.x_positions()}
                          : Indexer{last, g.filters, g.y_positions()};
}

// Until Finish, `sizes` holds the sum of the squares.
void Add(Expected& sums, size_t index, double term) {
  sums.values[index] += term;
  sums.sizes[index] += term * term;
}

void Finish(Expected& sums) {
  for (size_t i = 0; i < sums.values.size(); ++i) {
    sums.sizes[i] = std::sqrt(sums.sizes[i]) + std::abs(sums.values[i]);
  }
}

Expected Zeros(int64_t size) { return {Values(size), Values(size)}; }

// Calls body(position in X, tap, position in Y) wherever the three meet.
template <typename Body>
void ForEachMeeting(const ConvGeometry& g, const Body& body, int axis = 0,
                    int64_t in = 0, int64_t tap = 0, int64_t out = 0) {
  if (axis == 3) return body(in, tap, out);
  const ConvAxis& a = g.axes[axis];
  for (int64_t o = 0; o < a.out; ++o) {
    for (int64_t t = 0; t < a.kernel; ++t) {
      const int64_t i = o * a.stride + t * a.dilation - a.pad;
      if (i < 0 || i >= a.in) continue;
      ForEachMeeting(g, body, axis + 1, in * a.in + i, tap * a.kernel + t,
                     out * a.out + o);
    }
  }
}

void AddProducts(const ConvProblem& problem, const ConvInputs& in,
                 ExpectedResults& sums) {
  const ConvGeometry& g = problem.geometry;
  const int64_t channels = g.channels / g.groups;
  const Indexer x_at = IndexerOf(problem, Side::kX);
  const Indexer y_at = IndexerOf(problem, Side::kY);
  const Indexer w_at = {problem.order == Order::kNhwc, channels, g.taps()};
  ForEachMeeting(g, [&](int64_t source, int64_t tap, int64_t position) {
    for (int64_t n = 0; n < g.batch; ++n) {
      for (int64_t k = 0; k < g.filters; ++k) {
        const int64_t first = k / (g.filters / g.groups) * channels;
        const size_t y = y_at(n, k, position);
        for (int64_t c = 0; c < channels; ++c) {
          const size_t x = x_at(n, first + c, source);
          const size_t w = w_at(k, c, tap);
          if (problem.fprop()) Add(sums.out, y, in.x[x] * in.w[w]);
          if (problem.dgrad()) Add(sums.out, x, in.y[y] * in.w[w]);
          if (problem.wgrad) Add(sums.dw, w, problem.scale * in.x[x] * in.y[y]);
        }
      }
    }
  });
}

// Calls body(the indices of one position's channels).
template <typename Body>
void ForEachPosition(const ConvProblem& problem, Side side, const Body& body) {
  const Indexer at = IndexerOf(problem, side);
  std::vector<size_t> indices(at.channels);
  for (int64_t n = 0; n < problem.geometry.batch; ++n) {
    for (int64_t position = 0; position < at.positions; ++position) {
      for (int64_t c = 0; c < at.channels; ++c) indices[c] = at(n, c, position);
      body(indices);
    }
  }
}

void ApplyActivation(Activation activation, const std::vector<size_t>& indices,
                     Expected& out) {
  double total = 0;
  double largest_size = 0;
  for (const size_t i : indices) {
    total += std::exp(out.values[i]);
    largest_size = std::max(largest_size, out.sizes[i]);
  }
  for (const size_t i : indices) {
    const double z = out.values[i];
    const double sigmoid = 1 / (1 + std::exp(-z));
    const double results[] = {
        z,
        z < 0 ? 0 : z,
        std::clamp(z, 0.0, 6.0),
        sigmoid,
        std::tanh(z),
        z * sigmoid,
        std::max(z, 0.0) + activation.alpha * std::min(z, 0.0),
        z * std::erfc(-z / std::numbers::sqrt2) / 2,
        z *
            (1 + std::tanh(std::sqrt(2 / std::numbers::pi) *
                           (z + 0.044715 * z * z * z))) /
            2,
        z * std::clamp(z + 3, 0.0, 6.0) / 6,
        std::exp(z) / total,
        z - std::log(total)};
    static_assert(std::size(results) == kActivations.size());
    out.values[i] = results[activation.kind];
    if (!IsPointwise(activation)) out.sizes[i] += largest_size;
    if (!IsClamp(activation)) out.sizes[i] += std::abs(out.values[i]);
  }
}

void ApplyEpilogue(const ConvProblem& problem, const ConvInputs& in,
                   Expected& out) {
  ForEachPosition(problem, problem.writes, [&](const auto& indices) {
    for (size_t c = 0; c < indices.size(); ++c) {
      if (problem.bias) Add(out, indices[c], in.bias[c]);
      if (problem.residual) Add(out, indices[c], in.residual[indices[c]]);
    }
  });
  Finish(out);
  if (problem.activation == Activation::kIdentity) return;
  ForEachPosition(problem, problem.writes, [&](const auto& indices) {
    ApplyActivation(problem.activation, indices, out);
  });
}

ConvSteps RandomSteps(Random& random,
                      std::initializer_list<ConvStep::Kind> kinds) {
  ConvSteps steps;
  for (int64_t i = random.OneIn(2) ? random.Between(1, kMostSteps) : 0;
       i-- > 0;) {
    steps[i].kind = random.Pick(kinds);
    if (steps[i].has_operand()) continue;
    steps[i].activation = RandomPointwiseActivation(random);
  }
  return steps;
}

// The axes in any order, with gaps.
TensorAxes RandomStrides(Random& random, const TensorAxes& sizes) {
  std::vector<int> axes = {0, 1, 2, 3, 4};
  TensorAxes strides = {};
  for (int64_t span = 1; !axes.empty();) {
    const auto axis = axes.begin() + random.Between(0, std::ssize(axes) - 1);
    strides[*axis] = span + random.Pick({0, 0, 3});
    span = strides[*axis] * sizes[*axis];
    axes.erase(axis);
  }
  return strides;
}

}  // namespace

ConvInputs RandomInputs(const ConvProblem& problem, Random& random) {
  const ConvGeometry& g = problem.geometry;
  const auto draw = [&](bool wanted, int64_t size) {
    return random.Uniform(wanted ? size : 0, problem.type);
  };
  return {draw(true, g.x_size()),
          draw(true, g.w_size()),
          draw(true, g.y_size()),
          draw(problem.bias, IndexerOf(problem, problem.writes).channels),
          draw(problem.residual, problem.size(problem.writes)),
          draw(problem.accumulate && problem.wgrad, g.w_size()),
          draw(problem.accumulate && problem.has_bias_gradient(),
               IndexerOf(problem, problem.sums).channels)};
}

ExpectedResults ReferenceResults(const ConvProblem& problem,
                                 const ConvInputs& inputs) {
  ExpectedResults results;
  if (problem.has_data_pass())
    results.out = Zeros(problem.size(problem.writes));
  if (problem.wgrad) results.dw = Zeros(problem.geometry.w_size());
  AddProducts(problem, inputs, results);
  if (problem.has_data_pass()) ApplyEpilogue(problem, inputs, results.out);
  if (problem.has_bias_gradient()) {
    const Values& summed = problem.sums == Side::kX ? inputs.x : inputs.y;
    results.db = Zeros(IndexerOf(problem, problem.sums).channels);
    ForEachPosition(problem, problem.sums, [&](const auto& indices) {
      for (size_t c = 0; c < indices.size(); ++c) {
        Add(results.db, c, problem.scale * summed[indices[c]]);
      }
    });
  }
  for (size_t i = 0; i < inputs.dw.size(); ++i)
    Add(results.dw, i, inputs.dw[i]);
  for (size_t i = 0; i < inputs.db.size(); ++i)
    Add(results.db, i, inputs.db[i]);
  Finish(results.dw);
  Finish(results.db);
  return results;
}

double ConvTolerance(DataType type, bool tensor_cores) {
  switch (type) {
    case DataType::kFloat64:
      return 1e-13;
    case DataType::kFloat32:
      // TF32 keeps 11 bits of each factor.
      return tensor_cores ? 0x1p-8 : 2e-5;
    default:
      return 4 * UnitRoundoff(type);
  }
}

testing::AssertionResult Matches(const Values& actual, const Expected& expected,
                                 double tolerance, size_t nan_allowed_until) {
  if (actual.size() != expected.values.size()) {
    return testing::AssertionFailure()
           << actual.size() << " values, not " << expected.values.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const double bound = tolerance * (expected.sizes[i] + kLeastSize);
    if (std::isnan(actual[i])
            ? std::isnan(expected.values[i]) || i < nan_allowed_until
            : std::abs(actual[i] - expected.values[i]) <= bound) {
      continue;
    }
    return testing::AssertionFailure()
           << "value " << i << " of " << actual.size() << " is " << actual[i]
           << ", not " << expected.values[i] << " +- " << bound;
  }
  return testing::AssertionSuccess();
}

ConvAxis MakeAxis(int64_t in, int64_t kernel, int64_t stride, int64_t dilation,
                  int64_t head, int64_t tail) {
  const int64_t reach = dilation * (kernel - 1) + 1;
  in = std::max(in, reach - head - tail);
  return {in,
          (in + head + tail - reach) / stride + 1,
          kernel,
          stride,
          kernel == 1 ? 1 : dilation,
          head};
}

Activation RandomActivation(Random& random) {
  const auto kind = static_cast<Activation::Kind>(
      random.Between(1, std::ssize(kActivations) - 1));
  return {kind, kActivations[kind].has_alpha ? random.Pick({0.25F, -0.5F}) : 0};
}

Activation RandomPointwiseActivation(Random& random) {
  while (true) {
    const Activation activation = RandomActivation(random);
    if (IsPointwise(activation)) return activation;
  }
}

std::string ActivationArguments(Activation activation) {
  return StrCat(" activation=", FactsOf(activation).name,
                " activation_alpha=", std::showpoint, activation.alpha);
}

void RandomizePasses(Random& random, ConvProblem& problem) {
  problem = {problem.geometry, problem.type, problem.order, problem.alignment};
  const bool transposed = random.OneIn(2);
  if (random.OneIn(2)) {
    problem.writes = transposed ? Side::kX : Side::kY;
    problem.bias = !random.OneIn(3);
    problem.residual = random.OneIn(5);
    if (random.OneIn(3)) {
      problem.activation = RandomActivation(random);
    }
    return;
  }
  if (random.OneIn(2)) problem.writes = transposed ? Side::kY : Side::kX;
  problem.wgrad = !random.OneIn(8);
  if (random.OneIn(2) || !problem.wgrad) {
    problem.sums = transposed ? Side::kX : Side::kY;
  }
  problem.accumulate = random.OneIn(4);
  if (random.OneIn(4)) problem.scale = random.Pick({-2.0F, 0.375F});
}

ConvProblem RandomProblem(Random& random) {
  ConvProblem problem;
  problem.type = kFloatTypes[random.Between(0, 3)];
  problem.order = random.Pick({Order::kNchw, Order::kNhwc});
  if (random.OneIn(6))
    problem.alignment = static_cast<int>(SizeOf(problem.type));
  ConvGeometry& g = problem.geometry;
  g.batch = random.Between(1, 3);
  g.groups = random.Pick({1, 1, 1, 2, 3, 8});
  const int64_t widest = g.groups == 1 ? 16 : 8;
  g.channels = g.groups * random.Pick<int64_t>({1, 1, 2, 3, 4, 8, widest});
  g.filters = g.groups * random.Pick<int64_t>({1, 1, 2, 4, 5, 8, widest});
  const int64_t rank = random.Between(1, 3);
  const int64_t longest = rank == 1 ? 40 : 20 - 5 * rank;
  const bool unequal = random.OneIn(3);
  for (int64_t axis = 3 - rank; axis < 3; ++axis) {
    const int64_t head = random.Between(unequal ? -1 : 0, 2);
    const int64_t in = random.Between(1, longest);
    const int64_t kernel = random.Between(1, 6 - rank);
    const int64_t stride = random.Pick({1, 1, 2, 3});
    const int64_t dilation = random.Pick({1, 1, 1, 2});
    g.axes[axis] = MakeAxis(in, kernel, stride, dilation, head,
                            unequal ? random.Between(-1, 3) : head);
  }
  RandomizePasses(random, problem);
  return problem;
}

void RandomizeGradientSteps(Random& random, ConvProblem& problem) {
  problem.after = {};
  problem.statistics = true;
  ConvStep* step = problem.after.data();
  if (random.OneIn(2)) *step++ = {ConvStep::kAdd};
  if (!random.OneIn(4)) {
    *step++ = {ConvStep::kSlope,
               random.Pick<Activation>({Activation::kRelu,
                                        Activation::kRelu6,
                                        {Activation::kLeakyRelu, 0.25F}})};
  }
  *step = {ConvStep::kCorrelate};
}

void RandomizeFusions(Random& random, int channel_step, ConvProblem& problem) {
  using enum ConvStep::Kind;
  problem.before = RandomSteps(
      random, {kScale, kShift, kSampleScale, kSampleShift, kSnake, kActivate});
  problem.after = RandomSteps(random, {kScale, kShift, kSampleScale,
                                       kSampleShift, kSnake, kAdd, kActivate});
  problem.statistics = random.OneIn(3);
  if (random.OneIn(6)) RandomizeGradientSteps(random, problem);
  problem.joined = {};
  const InputPart whole = problem.input_parts()[0];
  const bool by_frames = whole.frames > 1 && random.OneIn(2);
  if (by_frames) channel_step = 1;
  int64_t left = by_frames ? whole.frames : whole.channels / channel_step;
  for (int i = 0; i < kMostJoined && left > 1 && random.OneIn(2); ++i) {
    problem.joined[i] = channel_step * random.Between(1, left / 2);
    left -= problem.joined[i] / channel_step;
  }
  problem.joins_frames = by_frames && problem.joined[0] > 0;
  for (int i = 0; i < 2 * kMostSteps; ++i) {
    const ConvSteps& steps = i < kMostSteps ? problem.before : problem.after;
    TensorForm& form = problem.form(OperandBefore(i)) = {};
    if (steps[i % kMostSteps].has_rows() && random.OneIn(2)) {
      form.type = DataType::kFloat32;
    }
  }
}

ConvProblem RandomOpenProblem(Random& random) {
  ConvProblem problem = RandomProblem(random);
  while (problem.is_plain()) {
    if (problem.has_data_pass() && problem.pass_count() == 1) {
      RandomizeFusions(random, /*channel_step=*/1, problem);
    } else if (problem.has_data_pass() && random.OneIn(2)) {
      RandomizeGradientSteps(random, problem);
    }
    for (const ConvTensor tensor : problem.tensors()) {
      if (tensor == ConvTensor::kStatistics) continue;
      TensorForm& form = problem.form(tensor);
      if (random.OneIn(8)) form.type = kFloatTypes[random.Between(0, 3)];
      if (random.OneIn(5)) {
        form.strides = RandomStrides(random, problem.ViewOf(tensor).sizes());
      }
    }
  }
  return problem;
}

}  // namespace portafilter
