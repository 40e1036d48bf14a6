// For some problems, cuDNN's heuristic leaves out Hopper's own engines, or
// ranks them late, though they take those problems and can be several times
// faster. It names them for a similar problem, which is then ranked in its
// place.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_STAND_IN_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_STAND_IN_H_

#include "operators/conv/solver.h"

namespace portafilter {

// Whether the engines with clusters have been measured to lead on such
// problems.
bool FavoursClusters(const ConvRequest& request);

// With at most three taps on an axis, no dilation, and the usual padding.
ConvProblem WithUsualFilter(ConvProblem problem);

// A signal is described as one row. This has it as a column.
ConvProblem AsColumn(ConvProblem problem);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_STAND_IN_H_
