#include "operators/conv/solvers/libraries/cudnn/stand_in.h"

#include <algorithm>
#include <utility>

#include "operators/conv/floor.h"

namespace portafilter {

bool FavoursClusters(const ConvRequest& request) {
  constexpr int64_t kLeastChannels = 32;
  // The older engines start sooner, most of all for a data pass in 16 bits.
  constexpr double kLeastMicroseconds = 1;
  constexpr double kLeastOfHalves = 3;
  const ConvProblem& problem = request.problem;
  const ConvGeometry& g = problem.geometry;
  const bool is_quick = SizeOf(problem.type) == 2 && !problem.wgrad;
  return request.gpu.compute_capability == 90 && request.policy.tensor_cores &&
         problem.type != DataType::kFloat64 &&
         problem.alignment == kMaxAlignment && g.groups == 1 && g.taps() > 1 &&
         std::min(g.channels, g.filters) >= kLeastChannels &&
         FloorMicroseconds(problem) >
             (is_quick ? kLeastOfHalves : kLeastMicroseconds);
}

ConvProblem WithUsualFilter(ConvProblem problem) {
  for (ConvAxis& axis : problem.geometry.axes) {
    axis.kernel = std::min<int64_t>(axis.kernel, 3);
    axis.dilation = 1;
    axis.pad = axis.kernel / 2;
    axis.out = (axis.in + 2 * axis.pad - axis.kernel) / axis.stride + 1;
  }
  return problem;
}

ConvProblem AsColumn(ConvProblem problem) {
  std::swap(problem.geometry.axes[1], problem.geometry.axes[2]);
  return problem;
}

}  // namespace portafilter
