// UniformFill, GaussianFill, XavierFill and MSRAFill.
#ifndef PORTAFILTER_OPERATORS_FILL_RANDOM_FILL_H_
#define PORTAFILTER_OPERATORS_FILL_RANDOM_FILL_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterRandomFills(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FILL_RANDOM_FILL_H_
