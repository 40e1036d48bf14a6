#include "operators/conv/floor.h"

#include <algorithm>

namespace portafilter {
namespace {

// Measured on a large bfloat16 matrix product. TF32 runs at half that rate, and
// float64 at a sixteenth.
double FlopsPerMicrosecond(DataType type) {
  constexpr double kPeak = 798e6;
  if (type == DataType::kFloat64) return kPeak / 16;
  return type == DataType::kFloat32 ? kPeak / 2 : kPeak;
}

}  // namespace

double FloorMicroseconds(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  const int products =
      (problem.has_data_pass() ? 1 : 0) + (problem.wgrad ? 1 : 0);
  const double flops = 2.0 * products * static_cast<double>(g.w_size()) *
                       static_cast<double>(g.batch * g.y_positions());

  int64_t elements = products * g.w_size();
  for (const Side side : {Side::kX, Side::kY}) {
    const bool written = problem.writes == side;
    const bool read = problem.wgrad || problem.sums == side ||
                      (problem.has_data_pass() && !written);
    const int moves = (read ? 1 : 0) + (written ? 1 : 0) +
                      (written && problem.residual ? 1 : 0);
    elements += moves * problem.size(side);
  }
  return std::max(
      flops / FlopsPerMicrosecond(problem.type),
      MicrosecondsToMove(static_cast<double>(elements * SizeOf(problem.type))));
}

}  // namespace portafilter
