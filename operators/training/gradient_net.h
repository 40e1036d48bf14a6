// The earlier path of graph/gradient_net.h, for programs that include it.
#ifndef PORTAFILTER_OPERATORS_TRAINING_GRADIENT_NET_H_
#define PORTAFILTER_OPERATORS_TRAINING_GRADIENT_NET_H_

#include "graph/gradient_net.h"  // IWYU pragma: export

#endif  // PORTAFILTER_OPERATORS_TRAINING_GRADIENT_NET_H_
