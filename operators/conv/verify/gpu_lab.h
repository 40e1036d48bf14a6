// Verifies and times plans on a real GPU.
#ifndef PORTAFILTER_OPERATORS_CONV_VERIFY_GPU_LAB_H_
#define PORTAFILTER_OPERATORS_CONV_VERIFY_GPU_LAB_H_

#include <memory>

#include "core/device.h"
#include "operators/conv/selection/lab.h"

namespace portafilter {

// Works on tensors of its own, on the context's stream, and waits for it. The
// device must be current, and the requests' handle bound to that stream. It
// must outlive its trials.
class GpuLab final : public ConvLab {
 public:
  explicit GpuLab(const Context& context) : context_(context) {}

  StatusOr<std::unique_ptr<ConvTrial>> Prepare(
      const ConvRequest& request) override;
  double Seconds() override;

 private:
  Context context_;
  double loading_seconds_ = 0;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_VERIFY_GPU_LAB_H_
