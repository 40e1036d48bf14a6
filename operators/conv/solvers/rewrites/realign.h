// `realign`: runs a problem on aligned copies of those tensors that are not.
// cuDNN's fast engines need 16 bytes, and not all of them say so.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_REALIGN_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_REALIGN_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& RealignSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_REALIGN_H_
