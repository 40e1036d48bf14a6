// Conv, ConvTranspose and their gradients.
#ifndef PORTAFILTER_OPERATORS_CONV_REGISTER_H_
#define PORTAFILTER_OPERATORS_CONV_REGISTER_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterConvOperators(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_REGISTER_H_
