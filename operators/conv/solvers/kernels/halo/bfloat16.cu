#include "operators/conv/solvers/kernels/halo/kernel.h"

namespace portafilter::halo {

Kernel BFloat16Kernel(int shape_index) {
  return KernelFor<BFloat16>(shape_index);
}

}  // namespace portafilter::halo
