#include <cstdlib>

#include "glog/logging.h"
#include "gmock/gmock.h"

int main(int argc, char** argv) {
  // Outside Bazel too, tests must leave the user's tuning file alone.
  setenv("PORTAFILTER_TUNING_FILE", "off", /*replace=*/1);
  testing::InitGoogleMock(&argc, argv);
  FLAGS_logtostderr = true;
  google::InitGoogleLogging(argv[0]);
  return RUN_ALL_TESTS();
}
