// Every way in which Portafilter computes a convolution on a GPU.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_SOLVER_LIST_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_SOLVER_LIST_H_

#include <vector>

#include "operators/conv/solver.h"

namespace portafilter {

// The order only breaks ties.
std::vector<const ConvSolver*> GpuSolvers();

// A digest of their sources.
const char* SolversRevision();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_SOLVER_LIST_H_
