// `general`: any problem that is not plain, as a plain one with separate passes
// around it. Those copy each tensor that has another type or other strides, run
// the steps, and take the statistics.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_GENERAL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_GENERAL_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& GeneralSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_GENERAL_H_
