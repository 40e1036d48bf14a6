#include <algorithm>
#include <cmath>

#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/verify/allowed_results.h"
#include "operators/conv/verify/hash.h"
#include "tests/operators/conv/sweep/integer_layer.h"

namespace portafilter {
namespace {

// A tensor of (outer, channel, position).
struct Sizes {
  Sizes(const SweepCase& test, SweepTensor tensor) {
    const ConvProblem& problem = test.problem;
    const ConvGeometry& g = problem.geometry;
    const Side side = tensor == kX    ? Side::kX
                      : tensor == kY  ? Side::kY
                      : tensor == kDb ? problem.sums
                                      : problem.writes;
    const bool is_filter = tensor == kW || tensor == kDw;
    const bool is_vector = tensor == kBias || tensor == kDb;
    const Layout layout =
        is_filter ? problem.filter_layout() : problem.layout(side);
    channels = static_cast<int>(layout.channels);
    positions = static_cast<int>(is_vector ? 1 : layout.positions);
    count =
        static_cast<int>(is_filter ? g.filters : (is_vector ? 1 : g.batch)) *
        channels * positions;
    channels_last = test.placements[tensor].order == Order::kNhwc;
  }

  // Where the value lies that would be at `index` if channels came first.
  __device__ int Place(int index) const {
    if (!channels_last) return index;
    const int plane = index / positions;
    return (plane / channels * positions + index % positions) * channels +
           plane % channels;
  }

  int channels, positions, count;
  bool channels_last;
};

// The values of a case lie within +-most. W's stand for multiples of a unit.
struct Range {
  explicit Range(const SweepCase& test) {
    const ConvProblem& problem = test.problem;
    const ConvGeometry& g = problem.geometry;
    data_terms = static_cast<double>(
        g.taps() * (problem.dgrad() ? g.group_filters() : g.group_channels()));
    gradient_terms = static_cast<double>(g.batch * g.y_positions());
    // Sums then pass what float16 holds exactly, but seldom overflow it.
    const double longest =
        problem.wgrad ? std::max(data_terms, gradient_terms) : data_terms;
    const bool small = test.seed % 2 == 0 || test.policy.float16_compute;
    most = small ? 2
                 : std::clamp(
                       static_cast<int>(std::sqrt(18000 / std::sqrt(longest))),
                       2, 100);
    square = most * (most + 1) / 3.0;
    if (problem.activation.kind > Activation::kRelu) {
      unit =
          std::exp2(-std::round(std::log2(square * std::sqrt(data_terms) / 2)));
    }
  }

  int most;
  double square;  // Of a value, on average.
  float unit = 1;
  double data_terms, gradient_terms;
};

template <typename T>
struct Fill {
  __device__ void operator()(int64_t index) const {
    const int value =
        static_cast<int>((Scramble(seed + index) >> 33) % (2 * most + 1)) -
        most;
    integers[index] = static_cast<int8_t>(value);
    tensor[sizes.Place(static_cast<int>(index))] = T(value * unit);
  }

  Sizes sizes;
  uint64_t seed;
  int most;
  float unit;
  int8_t* integers;
  T* tensor;
};

struct Axis {
  int in, out, kernel, stride, dilation, pad;
};

// All tensors are channels-first.
struct Definition {
  Definition(const ConvProblem& problem,
             const std::array<void*, kTensorCount>& integers)
      : fprop(problem.fprop()),
        x(static_cast<const int8_t*>(integers[kX])),
        w(static_cast<const int8_t*>(integers[kW])),
        y(static_cast<const int8_t*>(integers[kY])) {
    const ConvGeometry& g = problem.geometry;
    const auto narrow = [](int64_t value) { return static_cast<int>(value); };
    for (int a = 0; a < 3; ++a) {
      const ConvAxis& axis = g.axes[a];
      axes[a] = {narrow(axis.in),       narrow(axis.out),
                 narrow(axis.kernel),   narrow(axis.stride),
                 narrow(axis.dilation), narrow(axis.pad)};
    }
    batch = narrow(g.batch);
    groups = narrow(g.groups);
    channels = narrow(g.channels / g.groups);
    filters = narrow(g.filters / g.groups);
    x_plane = narrow(g.x_positions());
    y_plane = narrow(g.y_positions());
    taps = narrow(g.taps());
  }

  // The position on the other side that a tap joins to `at`, or -1.
  __device__ int Partner(bool from_y, int at, int tap) const {
    int partner = 0;
    int pitch = 1;
    for (int a = 2; a >= 0; --a) {
      const Axis& axis = axes[a];
      const int size = from_y ? axis.out : axis.in;
      const int shift = tap % axis.kernel * axis.dilation - axis.pad;
      const int own = at % size;
      const int other =
          from_y ? own * axis.stride + shift : (own - shift) / axis.stride;
      const int other_size = from_y ? axis.in : axis.out;
      if (other < 0 || other >= other_size ||
          (!from_y && other * axis.stride + shift != own)) {
        return -1;
      }
      partner += other * pitch;
      pitch *= other_size;
      at /= size;
      tap /= axis.kernel;
    }
    return partner;
  }

  __device__ int Output(int index) const {
    const int plane = fprop ? y_plane : x_plane;
    const int own = fprop ? filters : channels;
    const int group = index / plane / own;  // Counted through the batch.
    const int member = index / plane % own;
    const int8_t* const weights =
        w + group % groups * filters * channels * taps;
    int sum = 0;
    for (int tap = 0; tap < taps; ++tap) {
      const int at = Partner(fprop, index % plane, tap);
      if (at < 0) continue;
      for (int c = 0; fprop && c < channels; ++c) {
        sum += x[(group * channels + c) * x_plane + at] *
               weights[(member * channels + c) * taps + tap];
      }
      for (int k = 0; !fprop && k < filters; ++k) {
        sum += y[(group * filters + k) * y_plane + at] *
               weights[(k * channels + member) * taps + tap];
      }
    }
    return sum;
  }

  // A lane's share of a value of dW: positions if there are many, or samples.
  __device__ int FilterGradient(int index, int lane) const {
    const int k = index / taps / channels;
    const int c = k / filters * channels + index / taps % channels;
    const bool by_position = y_plane >= kWarpSize;
    int sum = 0;
    for (int at = by_position ? lane : 0; at < y_plane;
         at += by_position ? kWarpSize : 1) {
      const int source = Partner(true, at, index % taps);
      if (source < 0) continue;
      for (int n = by_position ? 0 : lane; n < batch;
           n += by_position ? 1 : kWarpSize) {
        sum += y[(n * groups * filters + k) * y_plane + at] *
               x[(n * groups * channels + c) * x_plane + source];
      }
    }
    return sum;
  }

  __device__ int BiasGradient(bool of_x, int channel, int lane) const {
    const int plane = of_x ? x_plane : y_plane;
    const int all = groups * (of_x ? channels : filters);
    int sum = 0;
    for (int i = lane; i < batch * plane; i += kWarpSize) {
      sum += (of_x ? x : y)[(i / plane * all + channel) * plane + i % plane];
    }
    return sum;
  }

  bool fprop;
  const int8_t *x, *w, *y;
  Axis axes[3];
  int batch, groups, channels, filters, x_plane, y_plane, taps;
};

struct Mismatches {
  __device__ void Add(SweepTensor where, int at, double is, double should) {
    if (atomicAdd(&count, 1) == 0) first = {where, at, is, should};
  }

  int count;
  struct {
    SweepTensor tensor;
    int index;
    double actual, expected;
  } first;
};

struct FindSums {
  __device__ void operator()(int64_t index) const {
    sums[index] = definition.Output(static_cast<int>(index));
  }

  Definition definition;
  int* sums;
};

// A thread takes all channels of a position, as a softmax needs.
template <typename T>
struct CompareOutput {
  using Real = Accumulator<T>;

  __device__ void operator()(int64_t thread) const {
    const int first = static_cast<int>(thread / sizes.positions *
                                           sizes.channels * sizes.positions +
                                       thread % sizes.positions);
    const auto addend = [&](const int8_t* values, int at) {
      return static_cast<Real>(values == nullptr ? 0 : values[at]) * unit;
    };
    double total = 0;
    for (int c = 0; !pointwise && c < sizes.channels; ++c) {
      const int at = first + c * sizes.positions;
      total += std::exp(static_cast<Real>(sums[at]) * unit + addend(bias, c) +
                        addend(residual, at));
    }
    const auto log_sum = static_cast<Real>(pointwise ? 0 : std::log(total));
    for (int c = 0; c < sizes.channels; ++c) {
      const int at = first + c * sizes.positions;
      const Real actual = out[sizes.Place(at)];
      const Real sum = static_cast<Real>(sums[at]) * unit;
      const Real argument = sum + addend(bias, c) + addend(residual, at);
      if (pointwise
              ? allowed.Has(actual, sum, addend(bias, c), addend(residual, at))
              : allowed.HasNormalized(actual, sum, argument, log_sum)) {
        continue;
      }
      mismatches->Add(kOut, at, actual, allowed.Ideal(argument, log_sum));
    }
  }

  Sizes sizes;
  AllowedResults<T> allowed;
  bool pointwise;
  float unit;
  const int* sums;
  const int8_t *bias, *residual;
  const T* out;
  Mismatches* mismatches;
};

// A warp takes a value.
template <typename T>
struct CompareGradient {
  using Real = Accumulator<T>;

  __device__ void operator()(int64_t thread) const {
    const auto index = static_cast<int>(thread / kWarpSize);
    const auto lane = static_cast<int>(thread % kWarpSize);
    const Real sum =
        static_cast<Real>(SumOverWarp(
            tensor == kDw ? definition.FilterGradient(index, lane)
                          : definition.BiasGradient(sums_x, index, lane))) *
        scale;
    const Real prior = priors == nullptr ? 0 : priors[index];
    const Real actual = gradient[sizes.Place(index)];
    if (lane == 0 && !allowed.Has(actual, sum, prior, 0)) {
      mismatches->Add(tensor, index, actual, sum + prior);
    }
  }

  Definition definition;
  Sizes sizes;
  AllowedResults<T> allowed;
  SweepTensor tensor;
  bool sums_x;
  float scale;
  const int8_t* priors;
  const T* gradient;
  Mismatches* mismatches;
};

}  // namespace

StatusOr<IntegerLayer> IntegerLayer::Create(const Context& context,
                                            const SweepCase& test,
                                            const Allocator& allocate) {
  IntegerLayer layer;
  layer.context_ = context;
  layer.test_ = test;
  const auto take = [&](size_t offset, size_t bytes) -> StatusOr<void*> {
    PF_ASSIGN_OR_RETURN(auto block, allocate(RoundUp(offset + bytes, 256)));
    layer.memory_.push_back(block);
    return static_cast<std::byte*>(block.get()) + offset;
  };
  const ConvProblem& problem = test.problem;
  const Range range(test);
  const std::array<bool, kTensorCount> wanted = {true,
                                                 true,
                                                 true,
                                                 problem.bias,
                                                 problem.residual,
                                                 problem.has_data_pass(),
                                                 problem.wgrad,
                                                 problem.has_bias_gradient()};
  for (int i = 0; i < kTensorCount; ++i) {
    if (!wanted[i]) continue;
    const auto tensor = static_cast<SweepTensor>(i);
    const Sizes sizes(test, tensor);
    const size_t bytes = sizes.count * SizeOf(problem.type);
    PF_ASSIGN_OR_RETURN(layer.tensors_[i],
                        take(test.placements[i].offset_bytes, bytes));
    if (tensor == kOut) {
      PF_ASSIGN_OR_RETURN(layer.integers_[i],
                          take(0, sizes.count * sizeof(int)));
    }
    if (tensor == kOut || (tensor > kOut && !problem.accumulate)) {
      PF_RETURN_IF_ERROR(
          RuntimeOf(context.device)
              .FillBytes(layer.tensors_[i], 0xff, bytes, context.stream));
      continue;
    }
    PF_ASSIGN_OR_RETURN(layer.integers_[i], take(0, sizes.count));
    const bool scaled = tensor == kW || tensor == kBias || tensor == kResidual;
    PF_RETURN_IF_ERROR(DispatchFloat(problem.type, [&]<typename T>(T) {
      return LaunchForEachIndex(
          sizes.count, context.stream,
          Fill<T>{sizes, Scramble(test.seed * kTensorCount + i), range.most,
                  scaled ? range.unit : 1,
                  static_cast<int8_t*>(layer.integers_[i]),
                  static_cast<T*>(layer.tensors_[i])});
    }));
  }
  PF_ASSIGN_OR_RETURN(layer.mismatch_, take(0, sizeof(Mismatches)));
  return layer;
}

Status IntegerLayer::Compare() const {
  const DeviceRuntime& runtime = RuntimeOf(context_.device);
  const Stream stream = context_.stream;
  const ConvProblem& problem = test_.problem;
  const Range range(test_);
  const Definition definition(problem, integers_);
  auto* const mismatches = static_cast<Mismatches*>(mismatch_);
  const auto integers = [&](SweepTensor tensor) {
    return static_cast<const int8_t*>(integers_[tensor]);
  };
  const auto tolerance = [&](CudnnPass pass, double terms) {
    return SumTolerance(problem, test_.policy.For(problem), pass, terms,
                        range.square * std::sqrt(terms));
  };
  PF_RETURN_IF_ERROR(
      runtime.FillBytes(mismatches, 0, sizeof(Mismatches), stream));
  PF_RETURN_IF_ERROR(DispatchFloat(problem.type, [&]<typename T>(T) -> Status {
    if (problem.has_data_pass()) {
      const Sizes sizes(test_, kOut);
      auto* const sums = static_cast<int*>(integers_[kOut]);
      PF_RETURN_IF_ERROR(
          LaunchForEachIndex(sizes.count, stream, FindSums{definition, sums}));
      PF_RETURN_IF_ERROR(LaunchForEachIndex(
          sizes.count / sizes.channels, stream,
          CompareOutput<T>{sizes,
                           {problem.activation,
                            tolerance(kFprop, range.data_terms) * range.unit},
                           IsPointwise(problem.activation),
                           range.unit,
                           sums,
                           integers(kBias),
                           integers(kResidual),
                           static_cast<const T*>(data(kOut)),
                           mismatches}));
    }
    for (const SweepTensor tensor : {kDw, kDb}) {
      if (data(tensor) == nullptr) continue;
      const Sizes sizes(test_, tensor);
      const double slack =
          tensor == kDw ? tolerance(kWgrad, range.gradient_terms) : 0;
      PF_RETURN_IF_ERROR(LaunchForEachIndex(
          int64_t{sizes.count} * kWarpSize, stream,
          CompareGradient<T>{
              definition,
              sizes,
              {Activation::kIdentity, slack * std::abs(problem.scale)},
              tensor,
              problem.sums == Side::kX,
              problem.scale,
              integers(tensor),
              static_cast<const T*>(data(tensor)),
              mismatches}));
    }
    return OkStatus();
  }));
  Mismatches found;
  PF_RETURN_IF_ERROR(runtime.Copy(&found, mismatches, sizeof(found), stream));
  PF_RETURN_IF_ERROR(runtime.Synchronize(stream));
  if (found.count == 0) return OkStatus();
  constexpr std::array kNames = {"the output", "dW", "db"};
  return InternalError(found.count, " values are wrong: value ",
                       found.first.index, " of ",
                       kNames[found.first.tensor - kOut], " is ",
                       found.first.actual, ", not ", found.first.expected);
}

}  // namespace portafilter
