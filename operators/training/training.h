// The loss and the parameter updates of a training step.
#ifndef PORTAFILTER_OPERATORS_TRAINING_TRAINING_H_
#define PORTAFILTER_OPERATORS_TRAINING_TRAINING_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

// SoftmaxWithLoss and its gradient.
Status RegisterLosses(Registry& registry);

// WeightedSum and MomentumSGDUpdate.
Status RegisterUpdates(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_TRAINING_TRAINING_H_
