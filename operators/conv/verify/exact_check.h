// Proves a plan right or wrong, in every element, on tensors of its own.
#ifndef PORTAFILTER_OPERATORS_CONV_VERIFY_EXACT_CHECK_H_
#define PORTAFILTER_OPERATORS_CONV_VERIFY_EXACT_CHECK_H_

#include <memory>
#include <optional>
#include <utility>

#include "core/device.h"
#include "core/status.h"
#include "operators/conv/solver.h"
#include "operators/conv/verify/problem_tensors.h"

namespace portafilter {

// The tensors have the problem's real size and alignment, and hold the data of
// exact_data.h. It works on the context's stream, and waits for it. The device
// must be current, and the request's handle bound to that stream.
class ExactCheck {
 public:
  // No tensor of the problem may be empty.
  static StatusOr<ExactCheck> Create(const Context& context,
                                     const ConvRequest& request);

  // As ConvTrial::Verify.
  Status Verify(const ConvPlan& plan);

  // For timing a plan, which may be for a part of the problem. Reserve makes
  // room for its workspace, Pack gives a constant filter as the plan reads it,
  // or else null, and then Run only queues it.
  Status Reserve(const ConvPlan& plan);
  StatusOr<const std::byte*> Pack(const ConvPlan& plan);
  Status Run(const ConvPlan& plan, const std::byte* packed = nullptr) const;

 private:
  class Round;

  ExactCheck(const Context& context, ConvRequest request,
             ProblemTensors tensors)
      : context_(context),
        request_(std::move(request)),
        tensors_(std::move(tensors)) {}

  Status FitWorkspace(const ConvPlan& plan);
  Status VerifyRounds(const ConvPlan& plan);

  Context context_;
  ConvRequest request_;
  ProblemTensors tensors_;
  std::shared_ptr<void> tables_;
  std::optional<GuardedBuffer> workspace_;
  std::optional<GuardedBuffer> packed_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_VERIFY_EXACT_CHECK_H_
