// `split`: runs the passes of a backward problem one after another.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_SPLIT_PASSES_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_SPLIT_PASSES_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& SplitPassesSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_SPLIT_PASSES_H_
