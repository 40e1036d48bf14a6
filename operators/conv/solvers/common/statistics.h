// Adds up the parts of a problem's statistics that a kernel's threads found.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_STATISTICS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_STATISTICS_H_

#include <cstddef>
#include <cstdint>

#include "core/device.h"
#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter {

// Floats in a workspace: by sample, row and channel, the two sums of
// ConvProblem::statistics. A kernel writes each of them once.
class PartialStatistics {
 public:
  // There are none unless the problem has statistics.
  PartialStatistics(const ConvProblem& problem, int64_t rows)
      : samples_(problem.statistics ? problem.geometry.batch : 0),
        rows_(rows),
        width_(2 * problem.layout(problem.writes).channels) {}

  // A single row is the result itself, and needs no workspace.
  size_t bytes() const {
    return rows_ == 1 ? 0 : samples_ * rows_ * width_ * sizeof(float);
  }

  // Where the kernel writes them, or null if there are none.
  float* Place(const ConvBuffers& buffers, std::byte* workspace) const {
    if (samples_ == 0) return nullptr;
    return static_cast<float*>(rows_ == 1 ? buffers.statistics : workspace);
  }

  // In float64 and in a fixed order.
  Status Sum(const ConvBuffers& buffers, std::byte* workspace,
             Stream stream) const;

 private:
  int64_t samples_, rows_, width_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_STATISTICS_H_
