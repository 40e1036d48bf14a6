// Loads and feeds a net as the shared flags say.
#ifndef PORTAFILTER_TOOLS_CLI_LOADED_NET_H_
#define PORTAFILTER_TOOLS_CLI_LOADED_NET_H_

#include <optional>
#include <set>
#include <string>

#include "core/device.h"
#include "core/io/file.h"
#include "core/net_analysis.h"
#include "core/registry.h"
#include "core/status.h"
#include "core/workspace.h"
#include "proto/net.pb.h"

namespace portafilter {

struct LoadedNet {
  // With --op_args applied. It has at least one operator, and lists its
  // outputs, those of --fetch among them.
  NetDef def;
  Device device;
  Workspace workspace;
  bool came_with_weights = false;   // In the net's own file.
  std::set<std::string> variables;  // The fed blobs that are not weights.
  std::string type_advice;  // For the user, should the net refuse its inputs.
  std::string placeholder;  // An input that only the init net gave, if any.
};

// Reads and checks --net, with --op_args applied.
StatusOr<NetDef> ReadNetFromFlags(const Registry& registry);

// Reads the flags of NetFlagsAnd, and --device unless `device` is given. The
// net is valid, and has all its inputs, but has not run.
StatusOr<LoadedNet> LoadNetFromFlags(const Registry& registry,
                                     std::optional<Device> device = {});

// Runs it once as it is written, and waits for the device.
Status RunLoadedNet(const Registry& registry, LoadedNet& loaded);

// Adds the net's path to an error from running it, and any advice.
Status Explained(const LoadedNet& loaded, const Status& status);

// Writes the net as text, after `comment`: to --output, or to standard output.
// Only if that succeeds do the `companions` replace their files too.
Status WriteNetToOutput(const NetDef& net, const std::string& comment,
                        StagedFiles& companions);
Status WriteToOutput(std::string_view contents, StagedFiles& companions);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_LOADED_NET_H_
