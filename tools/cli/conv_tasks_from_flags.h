// The flags with which `bench`, `tune` and `explain` name convolutions.
#ifndef PORTAFILTER_TOOLS_CLI_CONV_TASKS_FROM_FLAGS_H_
#define PORTAFILTER_TOOLS_CLI_CONV_TASKS_FROM_FLAGS_H_

#include <string>
#include <vector>

#include "core/device.h"
#include "core/registry.h"
#include "core/status.h"
#include "tools/bench/conv_task.h"

namespace portafilter {

struct GpuWork {
  Device device;
  std::vector<ConvTask> tasks;
};

// Reads whichever of --layers, --net and --problem is given, then finds the
// GPU. `sources` names those that the command takes, for the message.
StatusOr<GpuWork> GpuWorkFromFlags(const Registry& registry,
                                   const std::string& sources);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_CONV_TASKS_FROM_FLAGS_H_
