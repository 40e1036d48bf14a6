#include "tests/support/devices.h"

#include <cstdlib>
#include <string_view>

namespace portafilter {

void RequireGpu() {
  const Status usable = CheckUsable(Device::Cuda());
  if (usable.ok()) return;
  const char* required = std::getenv("PORTAFILTER_REQUIRE_GPU");
  if (required != nullptr && std::string_view(required) == "1") {
    FAIL() << "PORTAFILTER_REQUIRE_GPU=1, but: " << usable;
  }
  GTEST_SKIP() << usable;
}

}  // namespace portafilter
