// Cast, between the float types.
#ifndef PORTAFILTER_OPERATORS_LAYOUT_CAST_H_
#define PORTAFILTER_OPERATORS_LAYOUT_CAST_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterCast(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_LAYOUT_CAST_H_
