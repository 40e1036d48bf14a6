// The earlier path of graph/predictor.h, for programs that include it.
#ifndef PORTAFILTER_OPERATORS_OPTIMIZE_PREDICTOR_H_
#define PORTAFILTER_OPERATORS_OPTIMIZE_PREDICTOR_H_

#include "graph/predictor.h"  // IWYU pragma: export

#endif  // PORTAFILTER_OPERATORS_OPTIMIZE_PREDICTOR_H_
