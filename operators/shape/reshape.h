// Reshape, which is its own gradient.
#ifndef PORTAFILTER_OPERATORS_SHAPE_RESHAPE_H_
#define PORTAFILTER_OPERATORS_SHAPE_RESHAPE_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterReshapes(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_SHAPE_RESHAPE_H_
