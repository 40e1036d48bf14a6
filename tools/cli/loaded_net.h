// Loads and feeds a net as the shared flags say.
#ifndef PORTAFILTER_TOOLS_CLI_LOADED_NET_H_
#define PORTAFILTER_TOOLS_CLI_LOADED_NET_H_

#include <string>
#include <vector>

#include "core/device.h"
#include "core/registry.h"
#include "core/status.h"
#include "core/workspace.h"
#include "proto/net.pb.h"

namespace portafilter {

struct LoadedNet {
  NetDef def;  // With --op_args applied. It has at least one operator.
  Device device;
  Workspace workspace;      // What --init_net made, then what --input gave.
  std::string type_advice;  // For the user, should the net refuse its inputs.
};

// Reads --net, --init_net, --input, --device and --op_args. The net is valid,
// and has all its inputs, but has not run.
StatusOr<LoadedNet> LoadNetFromFlags(const Registry& registry);

// Runs it once, and waits for the device.
Status RunLoadedNet(const Registry& registry, LoadedNet& loaded);

// The external outputs, or else the last operator's first output.
std::vector<std::string> OutputsOf(const NetDef& net);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_LOADED_NET_H_
