// Keeps the index arithmetic of kernels short.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_INDEXING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_INDEXING_H_

#include "core/host_device.h"

namespace portafilter {

PF_HOST_DEVICE inline bool InRange(int index, int size) {
  return static_cast<unsigned>(index) < static_cast<unsigned>(size);
}

// Hides how a pointer to global memory came about. Otherwise nvcc keeps its
// parts, and each access takes four instructions to add them, rather than one.
template <typename T>
PF_HOST_DEVICE T* Settled(T* pointer) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
#endif
  return pointer;
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_INDEXING_H_
