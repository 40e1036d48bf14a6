// Keeps a command from writing over the files that it reads.
#ifndef PORTAFILTER_TOOLS_CLI_OVERWRITE_H_
#define PORTAFILTER_TOOLS_CLI_OVERWRITE_H_

#include <set>
#include <string>

#include "core/status.h"

namespace portafilter {

inline constexpr const char* kStandardOutput = "/dev/stdout";

// Refuses a path to write to, the value of `flag`, that leads to a file which
// the flags of NetFlagsAnd name. A file of tensors may be replaced only if all
// that it feeds is among the `written` blobs, which updates it in place.
Status CheckSparesTheInputs(const char* flag, const std::string& path,
                            const std::set<std::string>& written = {});

// Likewise for where WriteNetToOutput writes.
Status CheckNetOutputSparesTheInputs();

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_OVERWRITE_H_
