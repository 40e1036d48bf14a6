#include "operators/conv/solvers/kernels/halo_dw/halo_dw.h"

#include "operators/conv/solvers/common/box_solver.h"
#include "operators/conv/solvers/kernels/halo_dw/plan.h"

namespace portafilter {
namespace halo_dw {
namespace {

class Solver final : public BoxSolver<Tiling> {
 public:
  Solver() : BoxSolver("halo_dw", feature::kNone, /*most_candidates=*/6) {}

 private:
  Status CheckLayer(const ConvProblem& problem) const override {
    const ConvGeometry& g = problem.geometry;
    if (!problem.wgrad || problem.has_data_pass() || g.groups != 1) {
      return Unsupported("it computes only dW and db, with one group");
    }
    if (problem.sums == Side::kX) return Unsupported("it sums only Y");
    PF_RETURN_IF_ERROR(CheckBoxes(problem));
    if (g.width().kernel == 1) return Unsupported("a filter row has one tap");
    if (g.width().stride > 1 &&
        (g.width().kernel != kRowTaps || g.width().dilation > 1)) {
      return Unsupported("a strided filter row needs 3 taps and no dilation");
    }
    for (int a = 0; a < 3; ++a) {
      if (g.axes[a].stride > 2) return Unsupported("a stride is over 2");
      if (problem.has_bias_gradient() &&
          !Axis::Of(g, a).Covers(g.axes[a].out)) {
        return Unsupported("its tiles miss a part of Y, which db needs");
      }
    }
    return OkStatus();
  }

  std::vector<Tiling> Rank(const ConvRequest& request) const override {
    return RankTilings(request);
  }

  std::string RowOfRates(const ConvProblem& problem) const override {
    return problem.geometry.width().stride > 1 ? "halo_dw_strided" : "halo_dw";
  }
};

}  // namespace
}  // namespace halo_dw

const ConvSolver& HaloDwSolver() {
  static const auto* const solver = new halo_dw::Solver;
  return *solver;
}

}  // namespace portafilter
