// Keeps one operator's constant filter in the form that its plan reads.
#ifndef PORTAFILTER_OPERATORS_CONV_PACKED_FILTER_H_
#define PORTAFILTER_OPERATORS_CONV_PACKED_FILTER_H_

#include <cstddef>
#include <memory>

#include "core/cuda/capture.h"
#include "core/device.h"
#include "core/status.h"
#include "operators/conv/selection/choice.h"

namespace portafilter {

class PackedFilter {
 public:
  // What to give the plan as ConvLaunch::packed. It queues the packing if the
  // plan or an address is new. The result is null for a filter that may change,
  // for a large one of a far larger layer, and where packing has to wait: in a
  // capture, or for lack of memory.
  StatusOr<const std::byte*> For(const Context& context, const Capture& capture,
                                 const ConvProblem& problem,
                                 const ChosenPlan& chosen,
                                 const ConvBuffers& buffers);

 private:
  Status Pack(const Context& context, const ConvPlan& plan,
              const ConvBuffers& buffers);

  // Threads have plans of their own, but equal choices pack alike.
  ConvProblem problem_;
  ConvChoice choice_;
  const void* filter_ = nullptr;
  const void* bias_ = nullptr;
  std::shared_ptr<void> memory_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_PACKED_FILTER_H_
