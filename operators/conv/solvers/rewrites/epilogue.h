// `epilogue`: a bare data pass, then bias, residual and activation in place.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_EPILOGUE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_EPILOGUE_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& EpilogueSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_EPILOGUE_H_
