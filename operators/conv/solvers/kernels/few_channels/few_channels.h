// Layers with at most 8 channels on one side, on tensor cores: image stems and
// RGB heads. A NaN may spread to nearby positions of its sample.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_FEW_CHANNELS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_FEW_CHANNELS_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& FewChannelsSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_FEW_CHANNELS_H_
