// Keeps long sums from drifting. Each addition to a float32 sum rounds, and
// with terms that are alike the errors all point one way, so they grow with the
// number of terms. Long sums are therefore kept in float64. Short ones are not,
// as most GPUs are slow in that type.
#ifndef PORTAFILTER_OPERATORS_COMMON_LONG_SUM_H_
#define PORTAFILTER_OPERATORS_COMMON_LONG_SUM_H_

#include <cstdint>

#include "core/float16.h"
#include "core/host_device.h"

namespace portafilter {

// Whether `terms`, shared among `threads`, need more than Accumulator<T>. Up to
// these counts a thread's sum is off by at most 2^-19 of its terms' magnitudes
// in float32, and by a quarter of the final rounding in float16.
template <typename T>
PF_HOST_DEVICE constexpr bool IsLongSum(int64_t terms, int threads = 1) {
  constexpr int64_t kMostInThread = sizeof(T) == 2 ? 2048 : 32;
  return sizeof(T) < sizeof(double) && terms > kMostInThread * threads;
}

// The sum of term(i) for i = first, first + step and so on below `end`.
template <typename Sum, typename Term>
PF_HOST_DEVICE Sum SumTermsIn(int64_t first, int64_t end, int step,
                              const Term& term) {
  Sum sum = 0;
  for (int64_t i = first; i < end; i += step) sum += term(i);
  return sum;
}

// Likewise, in whichever type a result of type T needs.
template <typename T, typename Term>
PF_HOST_DEVICE Accumulator<T> SumTerms(int64_t first, int64_t end, int step,
                                       const Term& term) {
  using V = Accumulator<T>;
  return IsLongSum<T>(end - first, step)
             ? static_cast<V>(SumTermsIn<double>(first, end, step, term))
             : SumTermsIn<V>(first, end, step, term);
}

// Calls `body` with a zero of the type to sum in. It picks between two kernels
// where one with both loops would cost the short sums registers.
template <typename T, typename Body>
auto DispatchSum(bool is_long, const Body& body) {
  return is_long ? body(0.0) : body(Accumulator<T>{0});
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_LONG_SUM_H_
