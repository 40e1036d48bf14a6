#include "tools/cli/command.h"

#include <iostream>

namespace portafilter {

void Notice(std::string_view message) {
  std::cerr << "portafilter: " << message << "\n";
}

}  // namespace portafilter
