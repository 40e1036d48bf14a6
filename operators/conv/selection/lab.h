// What checks and searches need of the outside world, so that they are tested
// without a GPU.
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

  // Runs the plan, and looks at every value. Internal says what it got wrong,
  // and Unsupported why it is unfit, as when it refuses to run. Other errors,
  // OutOfMemory and Unavailable, are not the plan's fault.
  virtual Status Verify(const ConvPlan& plan) = 0;

  // The median of that many runs, after one to warm up, on the inputs of the
  // last check. The plan may be for a part of the problem.
  virtual StatusOr<double> Microseconds(const ConvPlan& plan, int runs) = 0;
};

class ConvLab {
 public:
  virtual ~ConvLab() = default;

  virtual StatusOr<std::unique_ptr<ConvTrial>> Prepare(
      const ConvRequest& request) = 0;

  // A monotonic clock, which stands still while kernels are being loaded.
  virtual double Seconds() = 0;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SELECTION_LAB_H_
