// Every way in which Portafilter computes a convolution on a GPU.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_SOLVER_LIST_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_SOLVER_LIST_H_

#include <vector>

#include "operators/conv/solver.h"

namespace portafilter {

// When nothing is timed, the first with a preferred candidate wins.
std::vector<const ConvSolver*> GpuSolvers();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_SOLVER_LIST_H_
