// Operators that make a tensor from their arguments.
#ifndef PORTAFILTER_OPERATORS_FILL_FILL_H_
#define PORTAFILTER_OPERATORS_FILL_FILL_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterFills(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FILL_FILL_H_
