// Which values a result may have, given the exact sum.
#ifndef PORTAFILTER_OPERATORS_CONV_VERIFY_ALLOWED_RESULTS_H_
#define PORTAFILTER_OPERATORS_CONV_VERIFY_ALLOWED_RESULTS_H_

#include <cuda_runtime.h>

#include <cmath>

#include "operators/conv/policy.h"
#include "operators/conv/problem.h"

namespace portafilter {

// How far a sum of that many terms, and that usual size, may be off. It is zero
// but for arithmetic that is inexact by nature, and was asked for.
inline double SumTolerance(const ConvProblem& problem, const ConvPolicy& policy,
                           CudnnPass pass, double terms, double rms) {
  double share = 0;
  if (policy.float16_compute) share += 3 * 0x1p-11 * std::sqrt(terms + 1);
  if (policy.forced[pass] != kNotForced) {
    const std::string_view name = AlgorithmNames(pass)[policy.forced[pass]];
    if (name.starts_with("FFT") || name.starts_with("WINOGRAD")) {
      const bool narrow = SizeOf(problem.type) == 2 || policy.tensor_cores;
      share += problem.type == DataType::kFloat64 ? 0x1p-30
               : narrow                           ? 0x1p-5
                                                  : 0x1p-10;
    }
  }
  return share * rms;
}

template <typename T>
class AllowedResults {
 public:
  using Real = Accumulator<T>;

  // Of one operation that cannot be exact, such as exp().
  static constexpr Real kRelativeError = sizeof(T) == 8 ? 0x1p-46 : 0x1p-19;

  AllowedResults(Activation activation, double sum_tolerance)
      : activation_(activation),
        tolerance_(
            static_cast<Real>(FactsOf(activation).steepest * sum_tolerance)) {}

  static __device__ Real Round(Real value) { return T(value); }

  // A 16-bit result may be rounded once on the way, and again at the end.
  __device__ bool Has(Real actual, Real sum, Real bias, Real residual) const {
    const Real all = sum + bias + residual;
    const Real arguments[] = {all, Round(sum) + bias + residual,
                              Round(sum + bias) + residual,
                              Round(sum + residual) + bias, Round(all)};
#pragma unroll
    for (int i = 0; i < (sizeof(T) == 2 ? 5 : 1); ++i) {
      if (IsNear(activation_, tolerance_, actual, arguments[i])) return true;
    }
    return false;
  }

  __device__ Real Ideal(Real argument, Real log_sum) const {
    if (IsPointwise(activation_)) return Activate(activation_, argument);
    return activation_ == Activation::kSoftmax ? std::exp(argument - log_sum)
                                               : argument - log_sum;
  }

  // For a softmax, all of whose arguments may have been rounded.
  __device__ bool HasNormalized(Real actual, Real sum, Real argument,
                                Real log_sum) const {
    constexpr Real kRounding = std::is_same_v<T, Half>       ? 0x1p-11
                               : std::is_same_v<T, BFloat16> ? 0x1p-8
                                                             : kRelativeError;
    const Real error =
        2 * tolerance_ + kRounding * (std::abs(sum) + std::abs(argument) +
                                      2 * std::abs(log_sum) + 8);
    return Round(Ideal(argument - error, log_sum)) <= actual &&
           actual <= Round(Ideal(argument + error, log_sum));
  }

 private:
  // Out of line, or every channel of a chunk would hold five copies of exp().
  static __device__ __noinline__ bool IsNear(Activation activation,
                                             Real tolerance, Real actual,
                                             Real argument) {
    const Real ideal = Activate(activation, argument);
    const Real error =
        tolerance +
        (IsClamp(activation) ? 0 : kRelativeError * (1 + std::abs(ideal)));
    return Round(ideal - error) <= actual && actual <= Round(ideal + error);
  }

  Activation activation_;
  Real tolerance_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_VERIFY_ALLOWED_RESULTS_H_
