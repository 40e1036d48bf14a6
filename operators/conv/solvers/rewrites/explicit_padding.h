// `explicit_padding`: pads or crops a copy of X, for padding that cuDNN cannot
// describe.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_EXPLICIT_PADDING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_EXPLICIT_PADDING_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& ExplicitPaddingSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_EXPLICIT_PADDING_H_
