// `pointwise`: a 1x1 convolution as a matrix product on cuBLASLt.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_POINTWISE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_POINTWISE_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& PointwiseSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_POINTWISE_H_
