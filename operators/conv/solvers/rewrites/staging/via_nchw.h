// `via_nchw`: runs a channels-last depthwise problem on channels-first copies,
// since long filters run fastest on planes.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_VIA_NCHW_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_VIA_NCHW_H_

#include "operators/conv/solver.h"

namespace portafilter {

const ConvSolver& ViaNchwSolver();

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_VIA_NCHW_H_
