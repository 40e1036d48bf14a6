// The activations, the softmaxes, and their gradients.
#ifndef PORTAFILTER_OPERATORS_ACTIVATION_ACTIVATION_H_
#define PORTAFILTER_OPERATORS_ACTIVATION_ACTIVATION_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

// Those whose gradient follows from their result.
Status RegisterActivations(Registry& registry);

// Swish, Gelu, HardSwish and Erf, whose gradient needs their argument.
Status RegisterGates(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ACTIVATION_ACTIVATION_H_
