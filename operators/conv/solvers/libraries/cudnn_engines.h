// `cudnn`: the engines of cuDNN's graph API, for one pass and its epilogue.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_ENGINES_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_ENGINES_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& CudnnEnginesSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_ENGINES_H_
