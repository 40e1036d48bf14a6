// FusedNorm and its gradient: a training step's norm, sum and activation.
#ifndef PORTAFILTER_OPERATORS_FUSED_NORM_FUSED_NORM_H_
#define PORTAFILTER_OPERATORS_FUSED_NORM_FUSED_NORM_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterFusedNorm(Registry& registry);
Status RegisterRunningStatistics(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FUSED_NORM_FUSED_NORM_H_
