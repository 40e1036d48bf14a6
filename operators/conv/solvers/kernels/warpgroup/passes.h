// The tilings of each pass.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_PASSES_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_PASSES_H_

#include <vector>

#include "operators/conv/solvers/common/tiled_solver.h"

namespace portafilter::warpgroup {

struct Tiling {
  NamedPlan named;
  double clocks;  // An estimate.
};

// In no order, or why the problem is not of the kernel's class.
StatusOr<std::vector<Tiling>> DataTilings(const ConvRequest& request);
StatusOr<std::vector<Tiling>> FilterTilings(const ConvRequest& request);

// How many rows of the window a tap group may have: one, or all.
inline std::vector<int> TapGroupHeights(int64_t rows) {
  if (rows == 1) return {1};
  return {static_cast<int>(rows), 1};
}

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_PASSES_H_
