#include "operators/conv/solvers/kernels/halo/kernel.h"

namespace portafilter::halo {

Kernel Float16Kernel(int shape_index) { return KernelFor<Half>(shape_index); }

}  // namespace portafilter::halo
