#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_NARROW_GROUPS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_NARROW_GROUPS_H_

#include "operators/conv/solver.h"

namespace portafilter {

// Groups of up to 32 channels in either order, and depthwise layers in NHWC, as
// block-diagonal products on tensor cores. One kernel does any of the passes,
// or all of them on one reading of the tensors. A NaN or an infinity may spread
// as NaN to nearby channels and rows of its sample.
const ConvSolver& NarrowGroupsSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_NARROW_GROUPS_H_
