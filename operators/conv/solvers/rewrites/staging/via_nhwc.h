// `via_nhwc`: runs a problem on channels-last copies of its tensors, whose
// channels are padded to whole vectors, as tensor-core engines want them.
//
// Its `fold` variant also moves the stride into the channels (space-to-depth).
// That makes a ConvTranspose a sub-pixel convolution, or one matrix product
// where the kernel equals the stride. The bias, residual and activation ride on
// the copy out, the bias gradient on the copy in, and a backward pass copies dY
// once.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_VIA_NHWC_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_VIA_NHWC_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& ViaNhwcSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_VIA_NHWC_H_
