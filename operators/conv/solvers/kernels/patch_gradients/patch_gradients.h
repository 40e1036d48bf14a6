// All three gradients of a layer whose windows do not overlap, in one pass. See
// docs/kernels/patch_gradients.md.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_PATCH_GRADIENTS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_PATCH_GRADIENTS_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& PatchGradientsSolver();

// `patch_statistics`: such a layer's forward pass, with a batch norm's sums.
const ConvSolver& PatchStatisticsSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_PATCH_GRADIENTS_H_
