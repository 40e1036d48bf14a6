// A problem's tensors on the GPU, with a sample of the results to expect.
#ifndef PORTAFILTER_TESTS_OPERATORS_CONV_RELIABILITY_GPU_JOB_H_
#define PORTAFILTER_TESTS_OPERATORS_CONV_RELIABILITY_GPU_JOB_H_

#include <cstdint>

#include "operators/conv/gpu_conv.h"
#include "operators/conv/verify/problem_tensors.h"
#include "operators/conv/verify/sampled_reference.h"

namespace portafilter {

struct GpuJob {
  static StatusOr<GpuJob> Create(const ConvProblem& problem,
                                 Stream stream = nullptr, uint64_t seed = 0) {
    const Context context = {Device::Cuda(), stream};
    PF_ASSIGN_OR_RETURN(const ProblemTensors tensors,
                        ProblemTensors::Create(context, problem, seed));
    PF_ASSIGN_OR_RETURN(
        const SampledReference reference,
        SampledReference::Create(context, problem, tensors.buffers()));
    return GpuJob{context, problem, tensors, reference};
  }

  // Queues it, over results that are NaN or are to be accumulated into.
  Status Run(GpuConv& conv) const {
    PF_RETURN_IF_ERROR(tensors.ResetResults());
    return conv.Run(context, problem, tensors.buffers());
  }

  Status Check() const {
    const Status status = reference.Check({}).status();
    return (status.ok() ? tensors.CheckGuards() : status).WithContext(problem);
  }

  Status RunAndCheck(GpuConv& conv) const {
    PF_ASSIGN_OR_RETURN(const auto selection, conv.Prepare(context, problem));
    PF_RETURN_IF_ERROR(Run(conv));
    return Check().WithContext(selection->choice);
  }

  Context context;
  ConvProblem problem;
  ProblemTensors tensors;
  SampledReference reference;
};

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_OPERATORS_CONV_RELIABILITY_GPU_JOB_H_
