// How fast each architecture does each kernel's work. Every solver's estimate
// comes from here, so that the rule can compare them.
#ifndef PORTAFILTER_OPERATORS_CONV_RATES_H_
#define PORTAFILTER_OPERATORS_CONV_RATES_H_

#include <span>
#include <string_view>

#include "core/cuda/runtime.h"
#include "operators/conv/work.h"

namespace portafilter {

// A kernel takes
//   launches * fixed + hypot(memory * M, math * A, depth * Work::depth)
// microseconds, where M and A are those of its bytes and of its arithmetic at
// the card's peak rates. tools/bench/fit_rates.py fits the four numbers.
struct KernelRates {
  std::string_view kernel;
  double fixed, memory, math, depth;
};

struct Rates {
  int compute_capability;
  // In a microsecond, for each multiprocessor.
  double bytes, product_bytes, clocks;
  std::span<const KernelRates> kernels;
};

// Of that architecture, or else of the nearest one before it.
const Rates& RatesOf(int compute_capability);

struct PeakTimes {
  double memory, math;
};
PeakTimes AtPeakRates(const Work& work, const GpuInfo& gpu);

// Infinite for a kernel that has no row.
double Microseconds(const Work& work, const GpuInfo& gpu);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_RATES_H_
