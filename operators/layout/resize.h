// ResizeNearest and its gradient.
#ifndef PORTAFILTER_OPERATORS_LAYOUT_RESIZE_H_
#define PORTAFILTER_OPERATORS_LAYOUT_RESIZE_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterResize(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_LAYOUT_RESIZE_H_
