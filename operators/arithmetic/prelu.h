// PRelu and its gradient.
#ifndef PORTAFILTER_OPERATORS_ARITHMETIC_PRELU_H_
#define PORTAFILTER_OPERATORS_ARITHMETIC_PRELU_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterPRelu(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ARITHMETIC_PRELU_H_
