#include "operators/conv/solvers/kernels/strided_dw/strided_dw.h"

#include <algorithm>

#include "operators/conv/solvers/common/box_solver.h"
#include "operators/conv/solvers/kernels/strided_dw/tiling.h"

namespace portafilter {
namespace strided_dw {
namespace {

class Solver final : public BoxSolver<Tiling> {
 public:
  Solver()
      : BoxSolver("strided_dw", feature::kNone, /*most_candidates=*/2,
                  Order::kNchw) {}

 private:
  Status CheckLayer(const ConvProblem& problem) const override {
    const ConvGeometry& g = problem.geometry;
    if (problem.has_data_pass() || !problem.wgrad || problem.sums == Side::kX ||
        g.groups != 1) {
      return Unsupported("it computes dW and a Conv's db, for one group");
    }
    if (g.width().stride != kStride || g.width().kernel < 2) {
      return Unsupported("a row of the filter needs several taps and stride 2");
    }
    if (std::min(g.channels, g.filters) < kTileSide / 2) {
      return Unsupported("it has under ", kTileSide / 2, " channels");
    }
    if (g.width().in % kVectorChannels != 0 ||
        problem.alignment != kMaxAlignment) {
      return Unsupported("the rows of X are not whole, aligned vectors");
    }
    return CheckBoxIndexes(g);
  }

  size_t LeastWorkspace(const ConvProblem& problem) const override {
    return BytesOfCopy(problem.geometry);
  }

  std::vector<Tiling> Rank(const ConvRequest& request) const override {
    return RankTilings(request);
  }
};

}  // namespace
}  // namespace strided_dw

const ConvSolver& StridedDwSolver() {
  static const auto* const solver = new strided_dw::Solver;
  return *solver;
}

}  // namespace portafilter
