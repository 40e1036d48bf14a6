// The flags that several commands take.
#ifndef PORTAFILTER_TOOLS_CLI_FLAGS_H_
#define PORTAFILTER_TOOLS_CLI_FLAGS_H_

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "core/device.h"
#include "core/status.h"
#include "gflags/gflags.h"

DECLARE_string(net);
DECLARE_string(init_net);
DECLARE_string(input);
DECLARE_string(weights);
DECLARE_string(random_inputs);
DECLARE_string(random_type);
DECLARE_string(output);
DECLARE_string(fetch);
DECLARE_bool(optimize);
DECLARE_string(precision);
DECLARE_string(device);
DECLARE_string(op_args);

namespace portafilter {

// The flags that LoadNetFromFlags reads, and then `more`.
std::vector<std::string_view> NetFlagsAnd(
    std::initializer_list<std::string_view> more);

// The usable device that --device names. If `auto` finds no GPU, it says why,
// once.
StatusOr<Device> DeviceFromFlag();

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_FLAGS_H_
