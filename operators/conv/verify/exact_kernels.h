// The kernels of the check: they fill a plan's inputs, and compare its results.
#ifndef PORTAFILTER_OPERATORS_CONV_VERIFY_EXACT_KERNELS_H_
#define PORTAFILTER_OPERATORS_CONV_VERIFY_EXACT_KERNELS_H_

#include <cuda_runtime.h>

#include <cstdint>

#include "operators/conv/verify/allowed_results.h"
#include "operators/conv/verify/exact_reference.h"
#include "operators/conv/verify/mismatch.h"
#include "operators/conv/verify/problem_tensors.h"
#include "operators/conv/verify/stepped_reference.h"

namespace portafilter::exact {

// Over one channel of one sample of the output, and of what it is correlated
// with.
struct PlaneSums {
  double values, products, squares, other_squares;
};

// In one block of memory, which starts as zeros.
struct Tables {
  Tables(const ConvProblem& problem, void* memory)
      : reference{problem, ExactData(problem)} {
    const auto take = [&]<typename Entry>(Entry*& table, int64_t count) {
      table =
          reinterpret_cast<Entry*>(reinterpret_cast<uintptr_t>(memory) + bytes);
      bytes += RoundUp(count * sizeof(Entry), kMaxAlignment);
    };
    take(mismatch, 1);
    take(reference.folded_filter,
         problem.has_data_pass() ? reference.table_chunks() : 0);
    take(reference.correlation, problem.wgrad ? reference.table_chunks() : 0);
    take(reference.channel_sums, ChunkGrid(problem, problem.sums).chunks());
    const int64_t positions =
        IsPointwise(problem.activation)
            ? 0
            : ChunkGrid(problem, problem.writes).positions();
    take(log_sums, positions);
    const bool has_steps = HasSteps(problem.before) || HasSteps(problem.after);
    take(stepped_terms, has_steps ? SteppedReference::TableSize(problem) : 0);
    take(output_sums, problem.statistics
                          ? problem.ViewOf(ConvTensor::kStatistics).size() / 2
                          : 0);
    bias_type = problem.ViewOf(ConvTensor::kBias).type();
    residual_type = problem.ViewOf(ConvTensor::kResidual).type();
  }

  ExactReference reference;
  Mismatch* mismatch;
  Bounded* log_sums;  // Of a softmax, by position.
  SteppedReference::Terms* stepped_terms;
  PlaneSums* output_sums;
  DataType bias_type, residual_type;
  size_t bytes = 0;
};

struct FillImage {
  __device__ void operator()(int64_t index) const {
    const ChunkGrid::Place place = grid.Locate(index);
    const int64_t position = place.position - part.first_position;
    if (position < 0 || position >= image.layout().positions) return;
    const Chunk values = data.Image(
        side, place.sample * grid.layout().positions + place.position,
        place.chunk);
    grid.ForEachChannel(place, [&](int i, int64_t channel, int64_t /*at*/) {
      channel -= part.first_channel;
      if (channel < 0 || channel >= image.layout().channels) return;
      image.Set(image.layout().Index(place.sample, channel, position),
                values[i] * ExactData::kImageUnit);
    });
  }

  ExactData data;
  ChunkGrid grid;
  Side side;
  TensorView image;
  InputPart part;  // Where the image starts within that side.
};

// Any tensor but X and Y.
struct FillOther {
  __device__ void operator()(int64_t index) const {
    if (tensor == ConvTensor::kW) {
      view.Set(index,
               filter_is_nan ? NAN : data.Filter(index) * data.filter_unit());
    } else if (tensor >= OperandAfter(0)) {
      view.Set(index, data.Operand(tensor, index));
    } else if (tensor >= OperandBefore(0)) {
      const int64_t period = ExactData::kSampleKinds * view.layout().channels;
      view.Set(index, data.Operand(tensor, index % period));
    } else {
      view.Set(index, data.Addend(tensor, view.type(), index));
    }
  }

  ExactData data;
  ConvTensor tensor;
  bool filter_is_nan;
  TensorView view;
};

// Calls body(index in memory, sum, bias, residual, whether the sum has terms)
// for each value of a chunk of the output.
template <typename T, typename Body>
__device__ void ForEachOutput(const Tables& tables, const ChunkGrid& grid,
                              const ChunkGrid::Place& place, const Body& body) {
  using Real = Accumulator<T>;
  const ExactReference& reference = tables.reference;
  const ExactData& data = reference.data;
  const auto addend = [&](bool wanted, ConvTensor which, DataType type,
                          int64_t at) {
    return wanted ? Real{data.Addend(which, type, at)} : Real{0};
  };
  Chunk sums;
  const bool has_terms = reference.Convolve(place, sums);
  grid.ForEachChannel(place, [&](int i, int64_t channel, int64_t at) {
    body(at, static_cast<Real>(sums[i]) * data.output_unit(),
         addend(reference.problem.bias, ConvTensor::kBias, tables.bias_type,
                channel),
         addend(reference.problem.residual, ConvTensor::kResidual,
                tables.residual_type, at),
         has_terms);
  });
}

template <typename T>
struct FillLogSums {
  __device__ void operator()(int64_t position) const {
    const int64_t plane = grid.layout().positions;
    double total = 0;
    for (int64_t chunk = 0; chunk < grid.chunks(); ++chunk) {
      ForEachOutput<T>(tables, grid,
                       {position / plane, position % plane, chunk},
                       [&](int64_t /*at*/, auto sum, auto bias, auto residual,
                           bool /*has_terms*/) {
                         total += std::exp(sum + bias + residual);
                       });
    }
    tables.log_sums[position].value = std::log(total);
  }

  Tables tables;
  ChunkGrid grid;
};

template <typename T>
struct CompareOutput {
  using Real = Accumulator<T>;

  __device__ void operator()(int64_t index) const {
    const ChunkGrid::Place place = grid.Locate(index);
    const bool pointwise = IsPointwise(tables.reference.problem.activation);
    const auto log_sum = static_cast<Real>(
        pointwise ? 0
                  : tables
                        .log_sums[place.sample * grid.layout().positions +
                                  place.position]
                        .value);
    ForEachOutput<T>(
        tables, grid, place,
        [&](int64_t at, Real sum, Real bias, Real residual, bool has_terms) {
          const Real actual = out.Get<Real>(at);
          const Real argument = sum + bias + residual;
          if (filter_is_nan ? !has_terms || std::isnan(actual)
              : pointwise
                  ? allowed.Has(actual, sum, bias, residual)
                  : allowed.HasNormalized(actual, sum, argument, log_sum)) {
            return;
          }
          tables.mismatch->Report(
              ConvTensor::kOut, at, actual,
              allowed.Round(allowed.Ideal(argument, log_sum)));
        });
  }

  Tables tables;
  ChunkGrid grid;
  AllowedResults<T> allowed;
  bool filter_is_nan;
  TensorView out;
};

template <typename T>
struct CompareGradient {
  using Real = Accumulator<T>;

  __device__ void operator()(int64_t index) const {
    constexpr Real kUnit = ExactData::kImageUnit;
    const ExactReference& reference = tables.reference;
    const Real sum = reference.problem.scale *
                     (result == ConvTensor::kDw
                          ? reference.FilterGradient(index) * kUnit * kUnit
                          : reference.channel_sums[index / kChunkChannels]
                                                  [index % kChunkChannels] *
                                kUnit);
    const Real prior =
        reference.problem.accumulate
            ? reference.data.Addend(result, gradient.type(), index)
            : 0;
    const Real actual = gradient.Get<Real>(index);
    if (allowed.Has(actual, sum, prior, 0)) return;
    tables.mismatch->Report(result, index, actual, allowed.Round(sum + prior));
  }

  Tables tables;
  ConvTensor result;
  AllowedResults<T> allowed;
  TensorView gradient;
};

// A thread adds a run of one channel's positions to the table. It trusts the
// output, which has had a comparison of its own.
struct SumOutput {
  static constexpr int kRun = 256;

  int64_t count() const {
    return out.sizes()[0] * out.layout().channels *
           CeilDiv(out.layout().positions, kRun);
  }

  __device__ void operator()(int64_t thread) const {
    const Layout& layout = out.layout();
    const Layout runs = {layout.order, layout.channels,
                         CeilDiv(layout.positions, kRun)};
    const auto [sample, channel, run] = runs.Locate(thread);
    PlaneSums own = {};
    for (int64_t at = run; at < layout.positions; at += runs.positions) {
      const int64_t index = layout.Index(sample, channel, at);
      const auto value = out.Get<double>(index);
      const auto other = correlated.Get<double>(index);
      own.values += value;
      own.products += value * other;
      own.squares += value * value;
      own.other_squares += other * other;
    }
    PlaneSums& plane = sums[sample * layout.channels + channel];
    atomicAdd(&plane.values, own.values);
    atomicAdd(&plane.products, own.products);
    atomicAdd(&plane.squares, own.squares);
    atomicAdd(&plane.other_squares, own.other_squares);
  }

  TensorView out, correlated;
  PlaneSums* sums;
};

struct CompareStatistics {
  __device__ void operator()(int64_t index) const {
    const PlaneSums& plane = right.sums[index / 2];
    const bool is_first = index % 2 == 0;
    const double expected = is_first ? plane.values : plane.products;
    // At least the sum of the terms' magnitudes.
    const double size =
        std::sqrt(plane.squares * (is_first ? right.out.layout().positions
                                            : plane.other_squares));
    const auto actual = statistics.Get<double>(index);
    if (!(std::abs(actual - expected) <= roundoff * size)) {
      mismatch->Report(ConvTensor::kStatistics, index, actual, expected);
    }
  }

  SumOutput right;
  TensorView statistics;
  double roundoff;
  Mismatch* mismatch;
};

// After these two, a result with strides must be all poison again. What lies
// between its elements may be another tensor's.
struct PoisonElements {
  __device__ void operator()(int64_t index) const {
    auto* const bytes = static_cast<unsigned char*>(result.data()) +
                        result.Offset(index) * element_bytes;
    for (int i = 0; i < element_bytes; ++i) bytes[i] = kPoisonByte;
  }

  TensorView result;
  int element_bytes;
};

struct FindStrayByte {
  __device__ void operator()(int64_t index) const {
    if (bytes[index] != kPoisonByte) {
      mismatch->Report(tensor, Mismatch::kBetweenElements, 0, 0);
    }
  }

  ConvTensor tensor;
  const unsigned char* bytes;
  Mismatch* mismatch;
};

}  // namespace portafilter::exact

#endif  // PORTAFILTER_OPERATORS_CONV_VERIFY_EXACT_KERNELS_H_
