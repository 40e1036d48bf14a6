// Relu, LeakyRelu, Clip, Sigmoid, Tanh, Softmax, LogSoftmax and their
// gradients.
#ifndef PORTAFILTER_OPERATORS_ACTIVATION_ACTIVATION_H_
#define PORTAFILTER_OPERATORS_ACTIVATION_ACTIVATION_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterActivations(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ACTIVATION_ACTIVATION_H_
