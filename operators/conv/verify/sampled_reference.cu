#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/verify/hash.h"
#include "operators/conv/verify/sampled_reference.h"

namespace portafilter {
namespace {

enum Result { kOut, kDw, kDb };

constexpr std::array kResultNames = {"the output", "dW", "db"};
// A gradient's value sums over the whole batch, so it costs far more.
constexpr std::array kSampleCounts = {1024, 128, 32};
constexpr std::array kThreadCounts = {128, 1024, 1024};
constexpr int kMaxSamples = 1024;
// Keeps values that round to a float16 subnormal from counting as errors.
constexpr double kLeastSize = 1e-3;

struct Sample {
  int64_t index;
  double expected;
  double size;
  double actual;
};

struct Samples {
  Sample of[3][kMaxSamples];
  int not_finite[3];
};

// A sum, and the sum of the squares of its terms.
struct Terms {
  __device__ void Add(double term) {
    sum += term;
    squares += term * term;
  }
  __device__ Terms OverBlock() const {
    return {SumOverBlock(sum), SumOverBlock(squares)};
  }

  double sum = 0;
  double squares = 0;
};

using Point = std::array<int64_t, 3>;

// Draws the coordinates of one sample. Half are at or next to an end.
class Picker {
 public:
  __device__ explicit Picker(uint64_t seed) : state_(Scramble(seed)) {}

  __device__ int64_t Below(int64_t count) {
    state_ = Scramble(state_);
    const int64_t any = static_cast<int64_t>(state_ >> 8) % count;
    const int64_t near = (state_ & 0x18) == 0 ? any % 4 : 0;
    if ((state_ & 1) == 0) return any;
    return (state_ & 2) == 0 ? near : count - 1 - near;
  }

 private:
  uint64_t state_;
};

// The threads of a block share out the terms of one value.
template <typename T>
class Evaluator {
 public:
  __device__ Evaluator(const ConvProblem& problem, const ConvBuffers& buffers)
      : problem_(problem), g_(problem.geometry), buffers_(buffers) {}

  __device__ Sample Output(Picker picker) const {
    const Layout layout = problem_.layout(problem_.writes);
    const auto extent = problem_.fprop() ? &ConvAxis::out : &ConvAxis::in;
    const int64_t n = picker.Below(g_.batch);
    const int64_t channel = picker.Below(layout.channels);
    Point point;
    for (int a = 0; a < 3; ++a) point[a] = picker.Below(g_.axes[a].*extent);
    const int64_t position = Flatten(point, extent);

    const bool normalizes = !IsPointwise(problem_.activation);
    double value = 0;
    double size = 0;
    double exponentials = 0;
    for (int64_t c = normalizes ? 0 : channel;
         c < (normalizes ? layout.channels : channel + 1); ++c) {
      Terms terms = Convolution(n, c, point).OverBlock();
      if (problem_.bias) terms.Add(Read(buffers_.bias, c));
      if (problem_.residual) {
        terms.Add(Read(buffers_.residual, layout.Index(n, c, position)));
      }
      if (c == channel) value = terms.sum;
      size = fmax(size, fabs(terms.sum) + sqrt(terms.squares));
      exponentials += exp(terms.sum);
    }
    if (normalizes) value -= log(exponentials);
    value = problem_.activation == Activation::kSoftmax
                ? exp(value)
                : Activate(problem_.activation, value);
    if (problem_.activation != Activation::kIdentity) size += fabs(value);
    return {layout.Index(n, channel, position), value, size};
  }

  __device__ Sample FilterGradient(Picker picker) const {
    const int64_t k = picker.Below(g_.filters);
    const int64_t c = picker.Below(g_.group_channels());
    Point tap;
    for (int a = 0; a < 3; ++a) tap[a] = picker.Below(g_.axes[a].kernel);
    Terms terms;
    for (int64_t i = threadIdx.x; i < g_.batch * g_.y_positions();
         i += blockDim.x) {
      const int64_t n = i / g_.y_positions();
      const Point out = Unflatten(i % g_.y_positions(), &ConvAxis::out);
      terms.Add(ReadY(n, k, out) * ReadX(n, k, c, out, tap));
    }
    return Blended(
        terms, buffers_.dw,
        problem_.filter_layout().Index(k, c, Flatten(tap, &ConvAxis::kernel)));
  }

  __device__ Sample BiasGradient(Picker picker) const {
    const Layout layout = problem_.layout(problem_.sums);
    const int64_t c = picker.Below(layout.channels);
    Terms terms;
    for (int64_t i = threadIdx.x; i < g_.batch * layout.positions;
         i += blockDim.x) {
      terms.Add(
          Read(problem_.sums == Side::kX ? buffers_.x : buffers_.y,
               layout.Index(i / layout.positions, c, i % layout.positions)));
    }
    return Blended(terms, buffers_.db, c);
  }

 private:
  using Extent = int64_t ConvAxis::*;

  static __device__ double Read(const void* tensor, int64_t index) {
    return static_cast<const T*>(tensor)[index];
  }

  __device__ int64_t Flatten(const Point& point, Extent extent) const {
    return (point[0] * (g_.axes[1].*extent) + point[1]) * (g_.axes[2].*extent) +
           point[2];
  }

  __device__ Point Unflatten(int64_t index, Extent extent) const {
    const int64_t row = index / (g_.axes[2].*extent);
    return {row / (g_.axes[1].*extent), row % (g_.axes[1].*extent),
            index % (g_.axes[2].*extent)};
  }

  __device__ double ReadY(int64_t n, int64_t k, const Point& out) const {
    return Read(buffers_.y, problem_.layout(Side::kY).Index(
                                n, k, Flatten(out, &ConvAxis::out)));
  }

  // What filter k's channel c meets at that tap of that output.
  __device__ double ReadX(int64_t n, int64_t k, int64_t c, const Point& out,
                          const Point& tap) const {
    Point in;
    for (int a = 0; a < 3; ++a) {
      in[a] = g_.axes[a].source(out[a], tap[a]);
      if (in[a] < 0 || in[a] >= g_.axes[a].in) return 0;
    }
    const int64_t channel = k / g_.group_filters() * g_.group_channels() + c;
    return Read(buffers_.x, problem_.layout(Side::kX).Index(
                                n, channel, Flatten(in, &ConvAxis::in)));
  }

  __device__ Terms Convolution(int64_t n, int64_t channel,
                               const Point& point) const {
    const bool fprop = problem_.fprop();
    const int64_t others = fprop ? g_.group_channels() : g_.group_filters();
    Terms terms;
    for (int64_t i = threadIdx.x; i < others * g_.taps(); i += blockDim.x) {
      const Point tap = Unflatten(i / others, &ConvAxis::kernel);
      const int64_t k =
          fprop ? channel : channel / g_.group_channels() * others + i % others;
      const int64_t c = fprop ? i % others : channel % g_.group_channels();
      const double weight =
          Read(buffers_.w, problem_.filter_layout().Index(k, c, i / others));
      if (fprop) {
        terms.Add(weight * ReadX(n, k, c, point, tap));
        continue;
      }
      Point out;
      bool meets = true;
      for (int a = 0; a < 3; ++a) {
        const ConvAxis& axis = g_.axes[a];
        out[a] = (point[a] - axis.source(0, tap[a])) / axis.stride;
        meets = meets && out[a] >= 0 && out[a] < axis.out &&
                axis.source(out[a], tap[a]) == point[a];
      }
      if (meets) terms.Add(weight * ReadY(n, k, out));
    }
    return terms;
  }

  __device__ Sample Blended(Terms terms, const void* result,
                            int64_t index) const {
    terms = terms.OverBlock();
    const double prior = problem_.accumulate ? Read(result, index) : 0;
    return {index, problem_.scale * terms.sum + prior,
            fabs(problem_.scale) * (fabs(terms.sum) + sqrt(terms.squares)) +
                fabs(prior)};
  }

  const ConvProblem& problem_;
  const ConvGeometry& g_;
  const ConvBuffers& buffers_;
};

template <typename T>
__global__ void __launch_bounds__(1024)
    Evaluate(ConvProblem problem, ConvBuffers buffers, Result result,
             Samples* samples) {
  const Evaluator<T> evaluator(problem, buffers);
  const Picker picker(blockIdx.x);
  const Sample sample = result == kOut  ? evaluator.Output(picker)
                        : result == kDw ? evaluator.FilterGradient(picker)
                                        : evaluator.BiasGradient(picker);
  if (threadIdx.x == 0) samples->of[result][blockIdx.x] = sample;
}

// Fetches the sampled values, and looks at every value for NaN and infinity.
template <typename T>
__global__ void Inspect(const T* values, int64_t size, Result result, int count,
                        Samples* samples) {
  const int64_t thread = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (thread < count) {
    Sample& sample = samples->of[result][thread];
    sample.actual = values[sample.index];
  }
  bool finite = true;
#pragma unroll 8
  for (int64_t i = thread; i < size; i += int64_t{gridDim.x} * blockDim.x) {
    finite &= std::isfinite(static_cast<Accumulator<T>>(values[i]));
  }
  if (!finite) samples->not_finite[result] = 1;
}

// Zero for a result that the problem does not have.
int64_t SizeOfResult(const ConvProblem& problem, Result result) {
  if (result == kOut) {
    return problem.has_data_pass() ? problem.size(problem.writes) : 0;
  }
  if (result == kDw) return problem.wgrad ? problem.geometry.w_size() : 0;
  return problem.has_bias_gradient() ? problem.layout(problem.sums).channels
                                     : 0;
}

double Tolerance(const ConvProblem& problem, const ConvPolicy& policy,
                 Result result) {
  if (problem.type == DataType::kFloat64) return 1e-10;
  const ConvGeometry& g = problem.geometry;
  const auto terms = static_cast<double>(
      result == kOut
          ? g.taps() * std::max(g.group_channels(), g.group_filters())
          : g.batch * g.y_positions());
  // A few roundings to the narrowest format on the way. TF32 is as narrow as
  // float16, and may truncate. Winograd and FFT cost float32 a few more bits.
  double rounding = problem.type == DataType::kBFloat16 ? 0x1p-6 : 0x1p-8;
  if (problem.type == DataType::kFloat32 &&
      (!policy.tensor_cores || result == kDb)) {
    rounding = 1e-4;
  }
  if (policy.float16_compute && problem.type == DataType::kFloat16) {
    rounding += 0x1p-10 * std::sqrt(terms);
  }
  // Tensor cores truncate as they add, so that error grows with the terms.
  return rounding + 0x1p-28 * terms;
}

StatusOr<std::unique_ptr<Samples>> ReadResults(const Context& context,
                                               const ConvProblem& problem,
                                               const ConvBuffers& buffers,
                                               void* memory) {
  auto* const samples = static_cast<Samples*>(memory);
  constexpr int kThreads = 256;
  const DeviceRuntime& runtime = RuntimeOf(context.device);
  const std::array<const void*, 3> values = {buffers.out, buffers.dw,
                                             buffers.db};
  PF_RETURN_IF_ERROR(runtime.FillBytes(
      &samples->not_finite, 0, sizeof(samples->not_finite), context.stream));
  for (const Result result : {kOut, kDw, kDb}) {
    const int64_t size = SizeOfResult(problem, result);
    if (size == 0) continue;
    const auto blocks = static_cast<unsigned>(std::clamp<int64_t>(
        size / (8 * kThreads), kMaxSamples / kThreads, 4096));
    PF_RETURN_IF_ERROR(DispatchFloat(problem.type, [&]<typename T>(T) {
      return Launch(Inspect<T>, {blocks, kThreads}, context.stream,
                    static_cast<const T*>(values[result]), size, result,
                    kSampleCounts[result], samples);
    }));
  }
  auto host = std::make_unique<Samples>();
  PF_RETURN_IF_ERROR(
      runtime.Copy(host.get(), samples, sizeof(Samples), context.stream));
  PF_RETURN_IF_ERROR(runtime.Synchronize(context.stream));
  return host;
}

}  // namespace

StatusOr<SampledReference> SampledReference::Create(
    const Context& context, const ConvProblem& problem,
    const ConvBuffers& buffers) {
  if (!problem.is_plain()) return Unsupported("the problem is not plain");
  SampledReference reference;
  reference.context_ = context;
  reference.problem_ = problem;
  reference.buffers_ = buffers;
  PF_ASSIGN_OR_RETURN(reference.samples_,
                      RuntimeOf(context.device)
                          .Allocate(context.device.index, sizeof(Samples)));
  auto* samples = static_cast<Samples*>(reference.samples_.get());
  for (const Result result : {kOut, kDw, kDb}) {
    if (SizeOfResult(problem, result) == 0) continue;
    PF_RETURN_IF_ERROR(DispatchFloat(problem.type, [&]<typename T>(T) {
      return Launch(Evaluate<T>,
                    {dim3(kSampleCounts[result]), dim3(kThreadCounts[result])},
                    context.stream, problem, buffers, result, samples);
    }));
  }
  return reference;
}

StatusOr<double> SampledReference::Check(const ConvPolicy& policy) const {
  PF_ASSIGN_OR_RETURN(const auto host, ReadResults(context_, problem_, buffers_,
                                                   samples_.get()));
  double worst = 0;
  for (const Result result : {kOut, kDw, kDb}) {
    if (SizeOfResult(problem_, result) == 0) continue;
    if (host->not_finite[result] != 0) {
      return InternalError("it left a NaN or infinity in ",
                           kResultNames[result]);
    }
    const double tolerance = Tolerance(problem_, policy, result);
    for (int i = 0; i < kSampleCounts[result]; ++i) {
      const Sample& sample = host->of[result][i];
      const double error = std::abs(sample.actual - sample.expected) /
                           (sample.size + kLeastSize);
      if (!(error <= tolerance)) {
        return InternalError("value ", sample.index, " of ",
                             kResultNames[result], " is ", sample.actual,
                             ", not ", sample.expected);
      }
      worst = std::max(worst, error);
    }
  }
  return worst;
}

}  // namespace portafilter
