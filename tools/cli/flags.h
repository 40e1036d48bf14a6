// The flags that several commands take.
#ifndef PORTAFILTER_TOOLS_CLI_FLAGS_H_
#define PORTAFILTER_TOOLS_CLI_FLAGS_H_

#include "core/device.h"
#include "core/status.h"
#include "gflags/gflags.h"

DECLARE_string(net);
DECLARE_string(init_net);
DECLARE_string(input);
DECLARE_string(device);
DECLARE_string(op_args);

namespace portafilter {

// The usable device that --device names. If `auto` finds no GPU, it says why,
// once.
StatusOr<Device> DeviceFromFlag();

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_FLAGS_H_
