// The kernels of each type are in a file of their own, so that they compile
// side by side.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_KERNELS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_KERNELS_H_

#include "operators/conv/solvers/kernels/halo/task.h"

namespace portafilter::halo {

inline constexpr int kThreads = 4 * kWarpgroupSize;

using Kernel = void (*)(Task);

// For an entry of kSumShapes.
Kernel Float16Kernel(int shape_index);
Kernel BFloat16Kernel(int shape_index);

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_KERNELS_H_
