// What a search needs of the outside world, so that it is tested without a GPU.
#ifndef PORTAFILTER_OPERATORS_CONV_SELECTION_LAB_H_
#define PORTAFILTER_OPERATORS_CONV_SELECTION_LAB_H_

#include <memory>

#include "core/status.h"
#include "operators/conv/solver.h"

namespace portafilter {

// Tensors of its own for one problem, and what the results should be.
class ConvTrial {
 public:
  virtual ~ConvTrial() = default;

  // Runs the plan once. An error says what it got wrong.
  virtual Status Verify(const ConvPlan& plan) = 0;

  // The median of that many runs. The plan may be for a part of the problem.
  virtual StatusOr<double> Microseconds(const ConvPlan& plan, int runs) = 0;
};

class ConvLab {
 public:
  virtual ~ConvLab() = default;

  virtual StatusOr<std::unique_ptr<ConvTrial>> Prepare(
      const ConvRequest& request) = 0;

  // A monotonic clock.
  virtual double Seconds() = 0;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SELECTION_LAB_H_
