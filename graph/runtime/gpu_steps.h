// Times consecutive steps of work on a GPU. Builds without the toolkit too.
#ifndef PORTAFILTER_GRAPH_RUNTIME_GPU_STEPS_H_
#define PORTAFILTER_GRAPH_RUNTIME_GPU_STEPS_H_

#include <functional>
#include <vector>

#include "core/status.h"

namespace portafilter {

// Queues the steps on the default stream, and reports each one's index after
// it.
using Steps = std::function<Status(const std::function<Status(size_t)>&)>;

// Runs them twice, on the current device, and gives each one's microseconds.
StatusOr<std::vector<double>> TimeStepsOnGpu(size_t count, const Steps& steps);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_RUNTIME_GPU_STEPS_H_
