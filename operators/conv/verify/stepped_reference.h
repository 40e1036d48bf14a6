// The right output for a problem with steps, which no data can make exact. Each
// value comes with a bound on what rounding may have added to it.
//
// A value of the input is a channel's factor times one of a few positions'
// factors. So after any steps it is still one of a few for each channel, and
// the sum over the channels still moves into a table.
#ifndef PORTAFILTER_OPERATORS_CONV_VERIFY_STEPPED_REFERENCE_H_
#define PORTAFILTER_OPERATORS_CONV_VERIFY_STEPPED_REFERENCE_H_

#include <cuda_runtime.h>

#include <array>
#include <cmath>
#include <cstdint>

#include "operators/conv/verify/allowed_results.h"
#include "operators/conv/verify/exact_reference.h"
#include "operators/conv/verify/mismatch.h"

namespace portafilter::exact {

// Of one rounding to the type.
inline double RoundoffOf(DataType type) {
  if (type == DataType::kFloat16) return 0x1p-11;
  if (type == DataType::kBFloat16) return 0x1p-8;
  return type == DataType::kFloat64 ? AllowedResults<double>::kRelativeError
                                    : AllowedResults<float>::kRelativeError;
}

struct Bounded {
  double value, error;
};

class SteppedReference {
 public:
  struct Terms {
    double sum, squares;
  };

  static int64_t TableSize(const ConvProblem& problem) {
    return SampleKinds(problem) * problem.geometry.taps() *
           ExactData::kFactors * problem.layout(problem.writes).channels;
  }

  // `log_sums` has room for each position of a softmax. Only a slope reads
  // `layer_input`.
  SteppedReference(const ExactReference& reference, const ConvPolicy& policy,
                   double sum_tolerance, Terms* table, Bounded* log_sums,
                   const TensorView& layer_input)
      : reference_(reference),
        sample_kinds_(SampleKinds(reference.problem)),
        sum_tolerance_(sum_tolerance),
        table_(table),
        log_sums_(log_sums),
        layer_input_(layer_input) {
    const ConvProblem& problem = reference.problem;
    const DataType type = problem.CommonType();
    roundoff_ = RoundoffOf(type);
    bias_type_ = problem.ViewOf(ConvTensor::kBias).type();
    residual_type_ = problem.ViewOf(ConvTensor::kResidual).type();
    steepest_ = FactsOf(problem.activation).steepest;
    for (int i = 0; i < kMostSteps; ++i) {
      steepest_after_[i] = FactsOf(problem.after[i].activation).steepest;
    }
    if (!HasSteps(problem.before)) return;
    // The inputs are rounded, each its own way, and then no sum is exact.
    constexpr double kDeviations = 6;
    const bool tf32 = type == DataType::kFloat32 && policy.tensor_cores;
    term_error_ = kDeviations * (tf32 ? 0x1p-11 : roundoff_) +
                  RoundoffOf(SizeOf(type) == 2 ? DataType::kFloat32 : type) *
                      std::sqrt(reference.data.data_terms());
  }

  __device__ void FillTable(int64_t index) const {
    // Below this, an activation's error no longer shrinks with its value.
    constexpr double kLeastSize = 0.125;
    const ExactData& data = reference_.data;
    const int64_t row = index / layout().channels;
    const int factor =
        2 * (row % ExactData::kFactors) + 1 - ExactData::kFactors;
    const ConvProblem& problem = reference_.problem;
    const int64_t taps = problem.geometry.taps();
    const int64_t sample = row / ExactData::kFactors / taps;
    Terms terms = {};
    reference_.ForEachWeight(
        row / ExactData::kFactors % taps, index % layout().channels,
        [&](int64_t read, int integer) {
          double value =
              data.ChannelFactor(read) * factor * ExactData::kImageUnit;
#pragma unroll
          for (int i = 0; i < kMostSteps; ++i) {
            const ConvStep& step = problem.before[i];
            if (step.kind == ConvStep::kNone) break;
            value = step.Apply(value, problem.layout(Opposite(problem.writes)),
                               {sample, read, 0}, [&](int64_t element) {
                                 return data.Operand(OperandBefore(i), element);
                               });
          }
          const double weight = integer * data.filter_unit();
          const double size = weight * (std::abs(value) + kLeastSize);
          terms.sum += weight * value;
          terms.squares += size * size;
        });
    table_[index] = terms;
  }

  __device__ void FillLogSum(int64_t position) const {
    double total = 0;
    double error = 0;
    for (int64_t channel = 0; channel < layout().channels; ++channel) {
      Bounded argument;
      Argument(layout().Index(position / layout().positions, channel,
                              position % layout().positions),
               argument);
      total += std::exp(argument.value);
      error = std::fmax(error, argument.error);
    }
    log_sums_[position] = {std::log(total), error};
  }

  // Returns whether its sum has any term.
  __device__ bool Output(int64_t index, Bounded& out) const {
    const ConvProblem& problem = reference_.problem;
    const auto [sample, channel, position] = layout().Locate(index);
    bool has_terms = Argument(index, out);
    if (IsPointwise(problem.activation)) {
      out = Rounded(
          {Activate(problem.activation, out.value), steepest_ * out.error});
    } else {
      const Bounded log_sum = log_sums_[sample * layout().positions + position];
      out = Rounded({out.value - log_sum.value, out.error + log_sum.error});
      if (problem.activation == Activation::kSoftmax) {
        out = Rounded(
            {std::exp(out.value), std::exp(out.value) * std::expm1(out.error)});
      }
    }
#pragma unroll
    for (int i = 0; i < kMostSteps; ++i) {
      const ConvStep& step = problem.after[i];
      if (step.kind == ConvStep::kNone || step.kind == ConvStep::kCorrelate) {
        break;
      }
      if (step.kind == ConvStep::kSlope) {
        const Slope slope(step.activation);
        const auto result = layer_input_.Get<double>(index);
        out = Rounded({slope(result, out.value), slope(result, out.error)});
        // A slope of zero clears even a NaN.
        has_terms = has_terms && slope(result, 1.0) != 0;
        continue;
      }
      double operands = 1;  // Their product.
      const double value =
          step.Apply(out.value, layout(), {sample, channel, position},
                     [&](int64_t element) {
                       const double operand =
                           reference_.data.Operand(OperandAfter(i), element);
                       operands *= std::abs(operand);
                       return operand;
                     });
      double slope = step.scales() ? operands : steepest_after_[i];
      if (step.kind == ConvStep::kSnake) slope = 1 + operands;
      out = Rounded({value, slope * out.error});
    }
    return has_terms;
  }

 private:
  static __host__ __device__ int SampleKinds(const ConvProblem& problem) {
    return DependsOnSample(problem.before) ? ExactData::kSampleKinds : 1;
  }

  __device__ Layout layout() const {
    return reference_.problem.layout(reference_.problem.writes);
  }

  __device__ Bounded Rounded(Bounded x) const {
    const double of_functions =
        std::fmin(roundoff_, double{AllowedResults<float>::kRelativeError});
    return {x.value, x.error + roundoff_ * std::abs(x.value) + of_functions};
  }

  // Of the problem's own activation.
  __device__ bool Argument(int64_t index, Bounded& argument) const {
    const ConvProblem& problem = reference_.problem;
    const Layout::Coordinates at = layout().Locate(index);
    const int64_t first_tap =
        at.sample % sample_kinds_ * problem.geometry.taps();
    Terms terms = {};
    const bool has_terms = reference_.ForEachTerm(
        {at.sample, at.position}, [&](int64_t tap, int factor) {
          const int64_t row = (first_tap + tap) * ExactData::kFactors +
                              ExactData::IndexOfFactor(factor);
          const Terms more = table_[row * layout().channels + at.channel];
          terms.sum += more.sum;
          terms.squares += more.squares;
        });
    const ExactData& data = reference_.data;
    const double bias =
        problem.bias ? data.Addend(ConvTensor::kBias, bias_type_, at.channel)
                     : 0;
    const double residual =
        problem.residual
            ? data.Addend(ConvTensor::kResidual, residual_type_, index)
            : 0;
    argument = {terms.sum + bias + residual,
                sum_tolerance_ + term_error_ * std::sqrt(terms.squares) +
                    roundoff_ * (std::abs(terms.sum) + std::abs(bias) +
                                 std::abs(residual))};
    return has_terms;
  }

  ExactReference reference_;
  int sample_kinds_;
  double sum_tolerance_;
  double term_error_ = 0;  // As a share of the root of the terms' squares.
  double roundoff_;
  DataType bias_type_, residual_type_;
  float steepest_;
  std::array<float, kMostSteps> steepest_after_;
  Terms* table_;
  Bounded* log_sums_;
  TensorView layer_input_;
};

struct FillSteppedTable {
  __device__ void operator()(int64_t index) const {
    reference.FillTable(index);
  }

  SteppedReference reference;
};

struct FillSteppedLogSums {
  __device__ void operator()(int64_t index) const {
    reference.FillLogSum(index);
  }

  SteppedReference reference;
};

struct CompareSteppedOutput {
  __device__ void operator()(int64_t index) const {
    // Half a step between float16's subnormals.
    constexpr double kUnderflow = 0x1p-25;
    Bounded right;
    const bool has_terms = reference.Output(index, right);
    const auto actual = out.Get<double>(index);
    const double bound = right.error + roundoff * std::abs(right.value) +
                         (out.type() == DataType::kFloat16 ? kUnderflow : 0);
    if (filter_is_nan ? has_terms && !std::isnan(actual)
                      : !(std::abs(actual - right.value) <= bound)) {
      mismatch->Report(ConvTensor::kOut, index, actual, right.value);
    }
  }

  SteppedReference reference;
  TensorView out;
  double roundoff;  // Of its type.
  bool filter_is_nan;
  Mismatch* mismatch;
};

}  // namespace portafilter::exact

#endif  // PORTAFILTER_OPERATORS_CONV_VERIFY_STEPPED_REFERENCE_H_
