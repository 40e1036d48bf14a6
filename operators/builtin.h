// The operators that Portafilter ships.
#ifndef PORTAFILTER_OPERATORS_BUILTIN_H_
#define PORTAFILTER_OPERATORS_BUILTIN_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

// Adds their schemas and implementations. A program then adds its own.
Status RegisterBuiltinOperators(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_BUILTIN_H_
