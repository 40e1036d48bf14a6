// Flatten, ResizeLike, Squeeze, ExpandDims, Copy and StopGradient: operators
// that pass their elements on unchanged.
#ifndef PORTAFILTER_OPERATORS_SHAPE_VIEWS_H_
#define PORTAFILTER_OPERATORS_SHAPE_VIEWS_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterViews(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_SHAPE_VIEWS_H_
