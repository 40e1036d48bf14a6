// Convolutions on the CPU: im2col and matrix products, in bounded tiles.
#ifndef PORTAFILTER_OPERATORS_CONV_CPU_CONV_H_
#define PORTAFILTER_OPERATORS_CONV_CPU_CONV_H_

#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter {

// Takes every valid problem. 16-bit types are computed in float32 and rounded
// once. Deterministic.
Status ConvolveOnCpu(const ConvProblem& problem, const ConvBuffers& buffers);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_CPU_CONV_H_
