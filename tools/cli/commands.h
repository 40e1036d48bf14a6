// The commands. Each has a file of its own, and a row in main.cc's table.
#ifndef PORTAFILTER_TOOLS_CLI_COMMANDS_H_
#define PORTAFILTER_TOOLS_CLI_COMMANDS_H_

#include "tools/cli/command.h"

namespace portafilter {

Command RunCommand();
Command ProfileCommand();
Command OptimizeCommand();
Command GradCommand();
Command GradcheckCommand();
Command BenchCommand();
Command TuneCommand();
Command ExplainCommand();
Command OpsCommand();
Command InfoCommand();

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_COMMANDS_H_
