#include "operators/builtin.h"

namespace portafilter {

// Explicit calls, because a linker may drop static initializers.
Status RegisterBuiltinOperators([[maybe_unused]] Registry& registry) {
  return OkStatus();
}

}  // namespace portafilter
