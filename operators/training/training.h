// The loss and the parameter updates of a training step.
#ifndef PORTAFILTER_OPERATORS_TRAINING_TRAINING_H_
#define PORTAFILTER_OPERATORS_TRAINING_TRAINING_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

// SoftmaxWithLoss and its gradient, and the objectives.
Status RegisterLosses(Registry& registry);

// LabelCrossEntropy, AveragedLoss, SquaredL2Distance and Accuracy.
Status RegisterObjectives(Registry& registry);

// WeightedSum, MomentumSGDUpdate and Adam, and the schedules.
Status RegisterUpdates(Registry& registry);

// Iter, AtomicIter, CreateMutex and LearningRate.
Status RegisterSchedules(Registry& registry);

// What those count with.
Status CheckStepCount(const TensorSpec& spec);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_TRAINING_TRAINING_H_
