// Feeds the blobs that --input and --weights name, and explains what is amiss
// with them.
#ifndef PORTAFILTER_TOOLS_CLI_INPUTS_H_
#define PORTAFILTER_TOOLS_CLI_INPUTS_H_

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/device.h"
#include "core/io/named_tensor.h"
#include "core/net_analysis.h"
#include "core/status.h"
#include "core/workspace.h"

namespace portafilter {

// FILE or NAME=FILE.
struct FileItem {
  std::optional<std::string> name;
  std::string path;
};

FileItem ParseFileItem(const std::string& text);

// The item's tensors, each under the name of the blob that it feeds.
StatusOr<NamedTensors> ReadFileItem(const char* flag, const FileItem& item);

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

// Caffe2's exporter has the init net make each input, as one element. Returns
// the first input that is still such a placeholder, or else an empty name.
std::string FindPlaceholder(const NetDef& net, const NetInputs& inputs,
                            const Workspace& workspace,
                            const std::set<std::string>& fed);

// What to tell the user if the inputs' types look mismatched. Else empty.
std::string TypeAdvice(const NetInputs& inputs, const Workspace& workspace);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_INPUTS_H_
