// What the planar depthwise solvers share.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_DEPTHWISE_PLANAR_PLANAR_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_DEPTHWISE_PLANAR_PLANAR_H_

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "core/float16.h"
#include "operators/conv/solver.h"
#include "operators/conv/solvers/common/indexing.h"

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
  if (problem.type == DataType::kFloat64) return Unsupported("it is float64");
  if (!IsPointwise(problem.activation)) {
    return Unsupported("the activation is not pointwise");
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

inline Side Opposite(Side side) {
  return side == Side::kX ? Side::kY : Side::kX;
}

// Calls `function` with a value of the type, which is not float64.
template <typename Function>
auto DispatchNarrow(DataType type, const Function& function) {
  if (type == DataType::kFloat16) return function(Half{});
  if (type == DataType::kBFloat16) return function(BFloat16{});
  return function(float{});
}

}  // namespace portafilter::planar

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_DEPTHWISE_PLANAR_PLANAR_H_
