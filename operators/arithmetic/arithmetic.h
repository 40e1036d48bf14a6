// Add, Mul, Scale and Sum, and their gradients.
#ifndef PORTAFILTER_OPERATORS_ARITHMETIC_ARITHMETIC_H_
#define PORTAFILTER_OPERATORS_ARITHMETIC_ARITHMETIC_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterArithmetic(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ARITHMETIC_ARITHMETIC_H_
