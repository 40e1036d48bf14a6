// Convolutions with steps, joined inputs or statistics on the CPU.
#ifndef PORTAFILTER_OPERATORS_CONV_CPU_STEPS_H_
#define PORTAFILTER_OPERATORS_CONV_CPU_STEPS_H_

#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter {

// Runs each of those as a pass of its own, around ConvolveOnCpu.
Status ConvolveWithStepsOnCpu(const ConvProblem& problem,
                              const ConvBuffers& buffers);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_CPU_STEPS_H_
