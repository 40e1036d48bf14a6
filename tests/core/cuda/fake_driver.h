// A driver with two GPUs that keeps track of contexts, and does nothing else.
#ifndef PORTAFILTER_TESTS_CORE_CUDA_FAKE_DRIVER_H_
#define PORTAFILTER_TESTS_CORE_CUDA_FAKE_DRIVER_H_

#include <array>

struct CUctx_st {
  int device = 0;
  bool opened = false;
};

namespace portafilter::fake_driver {

std::array<CUctx_st, 2>& PrimaryContexts();

// This thread's, or null.
CUctx_st*& CurrentContext();

}  // namespace portafilter::fake_driver

#endif  // PORTAFILTER_TESTS_CORE_CUDA_FAKE_DRIVER_H_
