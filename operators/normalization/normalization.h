// The normalizing operators.
#ifndef PORTAFILTER_OPERATORS_NORMALIZATION_NORMALIZATION_H_
#define PORTAFILTER_OPERATORS_NORMALIZATION_NORMALIZATION_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

// SpatialBN and AffineChannel.
Status RegisterChannelScaling(Registry& registry);

// GroupNorm and InstanceNorm, and their parts that work from statistics.
Status RegisterGroupNorms(Registry& registry);

// LayerNorm and RMSNorm.
Status RegisterLayerNorms(Registry& registry);

Status RegisterLrn(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_NORMALIZATION_NORMALIZATION_H_
