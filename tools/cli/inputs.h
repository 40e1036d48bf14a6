// Feeds the blobs that --input names, and explains what is amiss with them.
#ifndef PORTAFILTER_TOOLS_CLI_INPUTS_H_
#define PORTAFILTER_TOOLS_CLI_INPUTS_H_

#include <string>
#include <vector>

#include "core/device.h"
#include "core/registry.h"
#include "core/status.h"
#include "core/workspace.h"

namespace portafilter {

class NetDef;

// The blobs whose contents from before the net runs matter to it.
struct NetInputs {
  std::vector<std::string> required;  // In order of first use.
  std::vector<std::string> optional;  // Those that it accumulates into.
};

NetInputs InputsOf(const Registry& registry, const NetDef& net);

// `list` is "FILE,NAME=FILE,...". A file with nothing that the net reads is an
// error, and so is a required blob that the workspace lacks afterwards.
Status FeedInputs(const std::string& list, const NetInputs& inputs,
                  Device device, Workspace& workspace);

// What to tell the user if the inputs' types look mismatched. Else empty.
std::string TypeAdvice(const NetInputs& inputs, const Workspace& workspace);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_INPUTS_H_
