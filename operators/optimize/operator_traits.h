// What the passes and the predictor may assume of an operator.
#ifndef PORTAFILTER_OPERATORS_OPTIMIZE_OPERATOR_TRAITS_H_
#define PORTAFILTER_OPERATORS_OPTIMIZE_OPERATOR_TRAITS_H_

#include <string>

#include "core/arguments.h"
#include "core/registry.h"

namespace portafilter {

// Whether the type is one of ours, and has no engines but ours.
bool IsBuiltIn(const Registry& registry, const std::string& type);

bool DrawsRandomValues(const Arguments& args);

// Whether a built-in operator only queues work on the GPU, and the same work on
// each run.
bool IsReplayable(const Arguments& args);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_OPTIMIZE_OPERATOR_TRAITS_H_
