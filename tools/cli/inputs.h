// Feeds the blobs that --input and --weights name, and explains what is amiss
// with them.
#ifndef PORTAFILTER_TOOLS_CLI_INPUTS_H_
#define PORTAFILTER_TOOLS_CLI_INPUTS_H_

#include <set>
#include <string>
#include <vector>

#include "core/device.h"
#include "core/net_analysis.h"
#include "core/status.h"
#include "core/workspace.h"

namespace portafilter {

// `list` is "FILE,NAME=FILE,...", the value of `flag`. A file with nothing that
// the net reads is an error. Returns the fed blobs that it does read.
StatusOr<std::set<std::string>> FeedFiles(const char* flag,
                                          const std::string& list,
                                          const NetInputs& inputs,
                                          Device device, Workspace& workspace);

// What to tell the user of blobs that were given in vain.
std::string DescribeUnread(const std::vector<std::string>& unread,
                           const NetInputs& inputs);

Status CheckNoneMissing(const NetInputs& inputs, const Workspace& workspace);

// What to tell the user if the inputs' types look mismatched. Else empty.
std::string TypeAdvice(const NetInputs& inputs, const Workspace& workspace);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_INPUTS_H_
