// Runs a problem's steps and statistics as passes of their own, at the memory's
// speed. It takes dense, aligned channels-last tensors of the usual types.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STEPS_PASS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STEPS_PASS_H_

#include <cstddef>

#include "core/device.h"
#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter {

// Of the side that the data pass reads, or the one that it writes.
bool SuitsStepsPass(const ConvProblem& problem, Side side);

// Writes all parts of the input to `whole`, by way of the steps before.
Status PrepareInput(const ConvProblem& problem, const ConvBuffers& buffers,
                    void* whole, Stream stream);

// Runs the steps after on the output, in place, and finds its statistics.
Status FinishOutput(const ConvProblem& problem, const ConvBuffers& buffers,
                    std::byte* workspace, Stream stream);
size_t WorkspaceToFinishOutput(const ConvProblem& problem);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STEPS_PASS_H_
