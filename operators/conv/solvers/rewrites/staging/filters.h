// Copies a filter, or its gradient, between a problem and a restaged form of
// it.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_FILTERS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_FILTERS_H_

#include "core/device.h"
#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter {

// `staged` is `problem` in any order, perhaps with more channels and filters.
// On each axis it has the same stride, or has it folded into the channels as
// RowsOfImage does. Its filter has fewer than 2^31 values.
Status StageFilter(const ConvProblem& problem, const ConvProblem& staged,
                   const void* w, void* staged_w, Stream stream);

// Adds to `dw` if the problem accumulates. The scale is already applied.
Status UnstageFilterGradient(const ConvProblem& problem,
                             const ConvProblem& staged, const void* staged_dw,
                             void* dw, Stream stream);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_FILTERS_H_
