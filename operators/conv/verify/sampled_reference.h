// Measures the rounding error in a problem's results, on any data, without
// computing them all.
#ifndef PORTAFILTER_OPERATORS_CONV_VERIFY_SAMPLED_REFERENCE_H_
#define PORTAFILTER_OPERATORS_CONV_VERIFY_SAMPLED_REFERENCE_H_

#include <memory>

#include "core/device.h"
#include "core/status.h"
#include "operators/conv/policy.h"
#include "operators/conv/problem.h"

namespace portafilter {

// Holds a sample of each result, computed on the GPU in float64 by code that no
// solver shares. The sample favours the edges, where kernels go wrong.
//
// An error is a difference over the value's natural size: its magnitude plus
// the root of the sum of its terms' squares. So cancellation does not inflate
// it.
class SampledReference {
 public:
  // Reads the inputs, and the results that are to be accumulated into, as they
  // are now. They must be finite. The context's device must be current.
  static StatusOr<SampledReference> Create(const Context& context,
                                           const ConvProblem& problem,
                                           const ConvBuffers& buffers);

  // The largest error in the results as they are now. Fails if that is more
  // than rounding explains under `policy`, or if any value, sampled or not, is
  // not finite.
  StatusOr<double> Check(const ConvPolicy& policy) const;

 private:
  SampledReference() = default;

  Context context_;
  ConvProblem problem_;
  ConvBuffers buffers_;
  std::shared_ptr<void> samples_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_VERIFY_SAMPLED_REFERENCE_H_
