// Resize, with the modes that ONNX has.
#ifndef PORTAFILTER_OPERATORS_LAYOUT_INTERPOLATION_H_
#define PORTAFILTER_OPERATORS_LAYOUT_INTERPOLATION_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterInterpolation(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_LAYOUT_INTERPOLATION_H_
