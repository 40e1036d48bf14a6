// What cuDNN's first engine is likely to do, without asking cuDNN.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_WORK_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_WORK_H_

#include "operators/conv/solver.h"

namespace portafilter {

// For one pass.
Work CudnnWork(const ConvRequest& request);

// Whether its engines for the layer leave the tensor cores idle by design.
bool IsDepthwise(const ConvGeometry& geometry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_WORK_H_
