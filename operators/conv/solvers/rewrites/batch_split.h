// `batch_split`: runs a few samples at a time, so that the workspace of a fast
// plan fits the limit, or the L2 cache.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_BATCH_SPLIT_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_BATCH_SPLIT_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& BatchSplitSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_BATCH_SPLIT_H_
