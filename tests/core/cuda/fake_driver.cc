#include "tests/core/cuda/fake_driver.h"

#include <cuda.h>

namespace portafilter::fake_driver {

std::array<CUctx_st, 2>& PrimaryContexts() {
  static std::array<CUctx_st, 2> contexts = {{{.device = 0}, {.device = 1}}};
  return contexts;
}

CUctx_st*& CurrentContext() {
  thread_local CUctx_st* current = nullptr;
  return current;
}

}  // namespace portafilter::fake_driver

namespace fake = portafilter::fake_driver;

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = fake::CurrentContext();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  fake::CurrentContext() = context;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &fake::PrimaryContexts().at(device);
  (*context)->opened = true;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** /*text*/) {
  return CUDA_ERROR_INVALID_VALUE;
}
// NOLINTEND(readability-*)
