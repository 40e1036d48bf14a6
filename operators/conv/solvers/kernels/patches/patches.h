// Layers whose windows do not overlap, as matrix products on tensor cores:
// up-sampling and patch embeddings with kernel = stride, and pointwise layers.
// A NaN reaches only what depends on it.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_PATCHES_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_PATCHES_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& PatchesSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_PATCHES_H_
