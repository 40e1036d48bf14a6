// Fixtures for tests that use the GPU. Without one they are skipped, or fail if
// PORTAFILTER_REQUIRE_GPU=1.
#ifndef PORTAFILTER_TESTS_SUPPORT_DEVICES_H_
#define PORTAFILTER_TESTS_SUPPORT_DEVICES_H_

#include <string>

#include "core/device.h"
#include "gtest/gtest.h"

namespace portafilter {

// For a fixture's SetUp.
void RequireGpu();

class GpuTest : public testing::Test {
 protected:
  void SetUp() override { RequireGpu(); }
};

// Runs each TEST_P on the CPU and on the GPU:
//   class ReluTest : public DeviceTest {};
//   PF_TEST_ON_BOTH_DEVICES(ReluTest);
class DeviceTest : public testing::TestWithParam<Device> {
 public:
  static std::string Name(const testing::TestParamInfo<Device>& info) {
    return info.param.is_cpu() ? "cpu" : "cuda";
  }

 protected:
  void SetUp() override {
    if (!device().is_cpu()) RequireGpu();
  }

  static Device device() { return GetParam(); }
};

}  // namespace portafilter

#define PF_TEST_ON_BOTH_DEVICES(suite)                                     \
  INSTANTIATE_TEST_SUITE_P(, suite,                                        \
                           testing::Values(Device::Cpu(), Device::Cuda()), \
                           DeviceTest::Name)

#endif  // PORTAFILTER_TESTS_SUPPORT_DEVICES_H_
