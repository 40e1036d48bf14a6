// What a command of the command line is.
#ifndef PORTAFILTER_TOOLS_CLI_COMMAND_H_
#define PORTAFILTER_TOOLS_CLI_COMMAND_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

// The arguments that are neither the command nor flags.
using Words = std::span<const std::string>;

struct Command {
  std::string_view name;
  // What follows the name in a usage line.
  std::string_view usage;
  // One line.
  std::string_view summary;
  // The gflags flags that it takes, besides --v. Any other is refused.
  std::vector<std::string_view> flags;
  size_t max_words = 0;
  // Results go to std::cout. An error is printed, and makes the exit status 1.
  Status (*run)(const Registry& registry, Words words) = nullptr;
};

// Tells the user something on standard error.
void Notice(std::string_view message);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_COMMAND_H_
