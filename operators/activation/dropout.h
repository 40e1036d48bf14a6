// Dropout and its gradient.
#ifndef PORTAFILTER_OPERATORS_ACTIVATION_DROPOUT_H_
#define PORTAFILTER_OPERATORS_ACTIVATION_DROPOUT_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterDropout(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ACTIVATION_DROPOUT_H_
