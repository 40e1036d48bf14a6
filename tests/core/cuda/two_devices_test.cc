// The real CUDA DeviceRuntime, over a fake driver with two GPUs.
#include <cuda_runtime_api.h>

#include "core/device.h"
#include "gtest/gtest.h"
#include "tests/core/cuda/fake_driver.h"

namespace portafilter {
namespace {

using fake_driver::CurrentContext;
using fake_driver::PrimaryContexts;

// The linker sends the runtime's functions here. The header renames some.
#define PF_FAKE(name) extern "C" cudaError_t PF_PASTE(__wrap_, name)

PF_FAKE(cudaDriverGetVersion)(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

PF_FAKE(cudaGetDeviceCount)(int* count) {
  *count = 2;
  return cudaSuccess;
}

PF_FAKE(cudaGetDeviceProperties)(cudaDeviceProp* gpu, int /*device*/) {
  gpu->major = 9;
  return cudaSuccess;
}

PF_FAKE(cudaGetDevice)(int* device) {
  *device = CurrentContext() == nullptr ? 0 : CurrentContext()->device;
  return cudaSuccess;
}

// Since CUDA 12 it opens the context at once.
PF_FAKE(cudaSetDevice)(int device) {
  CurrentContext() = &PrimaryContexts().at(device);
  CurrentContext()->opened = true;
  return cudaSuccess;
}

class TwoDevicesTest : public testing::Test {
 protected:
  TwoDevicesTest() {
    CurrentContext() = nullptr;
    PrimaryContexts()[0].opened = false;
  }

  static Status ExpectOn(int index) {
    EXPECT_EQ(CurrentContext(), &PrimaryContexts().at(index));
    return OkStatus();
  }

  static Status Visit(int index) {
    return OnDevice(Device::Cuda(index), [&] { return ExpectOn(index); });
  }
};

TEST_F(TwoDevicesTest, WorkOnTheSecondOpensNoContextOnTheFirst) {
  for (int call = 0; call < 2; ++call) {
    EXPECT_TRUE(Visit(1).ok());
    EXPECT_EQ(CurrentContext(), nullptr);
  }
  EXPECT_FALSE(PrimaryContexts()[0].opened);
}

TEST_F(TwoDevicesTest, AHostGetsItsOwnContextBackEvenAfterAFailure) {
  CUctx_st own = {.device = 0};
  CurrentContext() = &own;
  const Status status =
      OnDevice(Device::Cuda(1), [] { return InternalError("it failed"); });
  EXPECT_EQ(status.message(), "it failed");
  EXPECT_EQ(CurrentContext(), &own);
  EXPECT_FALSE(PrimaryContexts()[0].opened);
  CurrentContext() = nullptr;
}

TEST_F(TwoDevicesTest, CallsNestFromEitherDevice) {
  for (const int host : {0, 1}) {
    CurrentContext() = &PrimaryContexts().at(host);
    const int other = 1 - host;
    const Status status = OnDevice(Device::Cuda(other), [&] {
      PF_RETURN_IF_ERROR(Visit(other));
      PF_RETURN_IF_ERROR(Visit(host));
      return ExpectOn(other);
    });
    EXPECT_TRUE(status.ok()) << status;
    EXPECT_EQ(CurrentContext(), &PrimaryContexts().at(host));
  }
}

TEST_F(TwoDevicesTest, AMissingDeviceChangesNothing) {
  EXPECT_EQ(Visit(2).code(), StatusCode::kUnavailable);
  EXPECT_EQ(CurrentContext(), nullptr);
}

}  // namespace
}  // namespace portafilter
