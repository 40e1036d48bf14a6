// What the planar depthwise solvers share.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_PLANAR_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_PLANAR_H_

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "operators/conv/solver.h"
#include "operators/conv/solvers/common/indexing.h"
#include "operators/conv/solvers/common/words.h"

namespace portafilter::planar {

// Passes only problems whose indexes fit an int, with room for a tile's halo.
inline Status CheckDepthwise(const ConvProblem& problem) {
  constexpr int64_t kMostElements = (int64_t{1} << 31) - (1 << 20);
  constexpr int64_t kMostPadded = int64_t{1} << 28;
  const ConvGeometry& g = problem.geometry;
  if (g.channels != g.groups) return Unsupported("it is not depthwise");
  if (problem.order != Order::kNchw && g.filters > 1) {
    return Unsupported("the order is not NCHW");
  }
  if (!problem.has_data_pass() && !problem.wgrad) {
    return Unsupported("there is only a bias gradient");
  }
  double padded = 1;
  for (const ConvAxis& axis : g.axes) {
    padded *= static_cast<double>(axis.in + std::abs(axis.pad) +
                                  std::abs(axis.tail()) + axis.stride - 1);
  }
  if (std::max({g.x_size(), g.y_size(), g.w_size()}) > kMostElements ||
      padded > kMostPadded) {
    return Unsupported("a tensor has 2^31 elements, or a plane 2^28");
  }
  return OkStatus();
}

}  // namespace portafilter::planar

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_PLANAR_H_
