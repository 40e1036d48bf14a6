// From a command line to the command that it names.
#ifndef PORTAFILTER_TOOLS_CLI_DISPATCH_H_
#define PORTAFILTER_TOOLS_CLI_DISPATCH_H_

#include <span>

#include "core/registry.h"
#include "core/status.h"
#include "tools/cli/command.h"

namespace portafilter {

// Sets the flags and runs the command, or prints help. `arguments` are those
// after the program's name.
Status Dispatch(std::span<const Command> commands, const Registry& registry,
                Words arguments);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_DISPATCH_H_
