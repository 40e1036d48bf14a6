// Makes up the blobs that --random_inputs describes.
#ifndef PORTAFILTER_TOOLS_CLI_RANDOM_INPUTS_H_
#define PORTAFILTER_TOOLS_CLI_RANDOM_INPUTS_H_

#include <set>
#include <string>

#include "core/net_analysis.h"
#include "core/workspace.h"

namespace portafilter {

// A blob's values follow from its name and shape, and are scaled to suit the
// operator that reads it. Returns those blobs that are not weights.
StatusOr<std::set<std::string>> FeedRandomInputs(const NetDef& net,
                                                 const NetInputs& inputs,
                                                 Device device,
                                                 Workspace& workspace);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_RANDOM_INPUTS_H_
