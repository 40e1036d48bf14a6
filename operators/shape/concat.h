// Concat and Split, which are each other's gradient.
#ifndef PORTAFILTER_OPERATORS_SHAPE_CONCAT_H_
#define PORTAFILTER_OPERATORS_SHAPE_CONCAT_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterConcatAndSplit(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_SHAPE_CONCAT_H_
