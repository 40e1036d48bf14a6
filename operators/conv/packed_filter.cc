#include "operators/conv/packed_filter.h"

#include <utility>

#include "glog/logging.h"
#include "operators/conv/floor.h"

namespace portafilter {

// Always into new memory, since a CUDA graph may still read the old.
Status PackedFilter::Pack(const Context& context, const ConvPlan& plan,
                          const ConvBuffers& buffers) {
  const AllowUncapturedCalls allow;
  memory_.reset();
  PF_ASSIGN_OR_RETURN(std::shared_ptr<void> memory,
                      RuntimeOf(context.device)
                          .Allocate(context.device.index, plan.packed_bytes));
  PF_RETURN_IF_ERROR(plan.pack(buffers, static_cast<std::byte*>(memory.get()),
                               context.stream));
  memory_ = std::move(memory);
  return OkStatus();
}

StatusOr<const std::byte*> PackedFilter::For(const Context& context,
                                             const Capture& capture,
                                             const ConvProblem& problem,
                                             const ChosenPlan& chosen,
                                             const ConvBuffers& buffers) {
  if (!chosen.plan.pack ||
      !KeepsPackedFilter(problem, chosen.plan.packed_bytes)) {
    return nullptr;
  }
  if (memory_ == nullptr || filter_ != buffers.w || bias_ != buffers.bias ||
      choice_ != chosen.choice || problem_ != problem) {
    if (capture.active()) return nullptr;
    const Status status = Pack(context, chosen.plan, buffers);
    if (!status.ok()) {
      VLOG(1) << problem << " | packing the filter on each run: " << status;
      return nullptr;
    }
    VLOG(1) << problem << " | packed the filter";
    problem_ = problem;
    choice_ = chosen.choice;
    filter_ = buffers.w;
    bias_ = buffers.bias;
  }
  if (capture.active()) PF_RETURN_IF_ERROR(PinToGraph(capture, memory_));
  return static_cast<const std::byte*>(memory_.get());
}

}  // namespace portafilter
