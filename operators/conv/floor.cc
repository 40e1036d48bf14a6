#include "operators/conv/floor.h"

#include <algorithm>

#include "operators/conv/rates.h"

namespace portafilter {
namespace {

PeakTimes OnAnH100(const Work& work) {
  return AtPeakRates(work, {.compute_capability = 90, .multiprocessors = 132});
}

}  // namespace

double MicrosecondsToMove(double bytes) {
  return OnAnH100({.bytes = bytes}).memory;
}

bool KeepsPackedFilter(const ConvProblem& problem, size_t bytes) {
  constexpr size_t kLargeBytes = 256 << 10;
  constexpr double kSmallShare = 0.1;
  constexpr double kLaunchMicroseconds = 2;
  const double packing =
      kLaunchMicroseconds + MicrosecondsToMove(2 * static_cast<double>(bytes));
  return problem.constant_filter &&
         (bytes < kLargeBytes ||
          packing > kSmallShare * FloorMicroseconds(problem));
}

double SpeedOverFloor(const GpuInfo& gpu) {
  const Work work = {.bytes = 1, .product_bytes = 1};
  const PeakTimes there = OnAnH100(work);
  const PeakTimes here = AtPeakRates(work, gpu);
  return std::max({1.0, there.memory / here.memory, there.math / here.math});
}

double FloorMicroseconds(const ConvProblem& problem) {
  int64_t elements = 0;
  for (const ConvTensor tensor : problem.tensors()) {
    if (tensor != ConvTensor::kBias && tensor != ConvTensor::kDb) {
      elements += problem.ViewOf(tensor).size();
    }
  }
  // Float64 runs at a quarter of the rate that its size suggests.
  const double slowness = problem.type == DataType::kFloat64 ? 4 : 1;
  const PeakTimes times =
      OnAnH100({.bytes = BytesOf(problem, elements),
                .product_bytes =
                    slowness * BytesOf(problem, 1) * MultiplyAdds(problem)});
  return std::max(times.memory, times.math);
}

}  // namespace portafilter
