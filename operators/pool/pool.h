// MaxPool and AveragePool, and their gradients.
#ifndef PORTAFILTER_OPERATORS_POOL_POOL_H_
#define PORTAFILTER_OPERATORS_POOL_POOL_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterPools(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_POOL_POOL_H_
