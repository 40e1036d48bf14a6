// SpatialBN, AffineChannel and LRN, and their gradients.
#ifndef PORTAFILTER_OPERATORS_NORMALIZATION_NORMALIZATION_H_
#define PORTAFILTER_OPERATORS_NORMALIZATION_NORMALIZATION_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

// SpatialBN and AffineChannel.
Status RegisterChannelScaling(Registry& registry);

Status RegisterLrn(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_NORMALIZATION_NORMALIZATION_H_
