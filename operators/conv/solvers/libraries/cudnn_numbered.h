// `cudnn_numbered`: exactly the numbered algorithm that the user forced.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_NUMBERED_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_NUMBERED_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& CudnnNumberedSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_NUMBERED_H_
