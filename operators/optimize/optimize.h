// The earlier path of graph/optimize.h, for programs that include it.
#ifndef PORTAFILTER_OPERATORS_OPTIMIZE_OPTIMIZE_H_
#define PORTAFILTER_OPERATORS_OPTIMIZE_OPTIMIZE_H_

#include "graph/optimize.h"  // IWYU pragma: export

#endif  // PORTAFILTER_OPERATORS_OPTIMIZE_OPTIMIZE_H_
