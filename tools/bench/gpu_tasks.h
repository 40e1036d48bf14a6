// Times, tunes and explains one task on a GPU. In a build without CUDA each of
// these fails with a message that says so.
#ifndef PORTAFILTER_TOOLS_BENCH_GPU_TASKS_H_
#define PORTAFILTER_TOOLS_BENCH_GPU_TASKS_H_

#include <string>

#include "core/device.h"
#include "core/status.h"
#include "operators/conv/selection/selector.h"
#include "tools/bench/conv_task.h"

namespace portafilter {

struct Measurement {
  double microseconds = 0;
  ConvChoice choice;
  size_t workspace_bytes = 0;
  double error = 0;  // As SampledReference measures it.
};

// The median time of a call, by the method of docs/performance.md. A wrong
// result is an error.
StatusOr<Measurement> MeasureTask(Device device, const ConvTask& task);

// What the host spends on the task's operator, in microseconds.
struct HostTimes {
  double first_call = 0;  // Selects a plan, unless the problem has one.
  // Medians of later calls, and of queueing the plan's kernels alone.
  double cached_call = 0;
  double bare_launch = 0;
};

// The process is first warmed up on the same layer with another batch size.
StatusOr<HostTimes> MeasureHostTimes(const Registry& registry, Device device,
                                     const ConvTask& task);

// Selects as the operator would, which stores the winner of a search.
StatusOr<Selection> SelectForTask(Device device, const ConvTask& task);

struct Explanation {
  ConvChoice by_rule;
  ConvChoice fastest;
};

// Searches afresh, and stores nothing.
StatusOr<Explanation> ExplainTask(Device device, const ConvTask& task,
                                  const SearchObserver& observer);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_BENCH_GPU_TASKS_H_
