#include "operators/conv/solvers/kernels/patch_gradients/patch_gradients.h"

#include "operators/conv/solvers/common/box_solver.h"
#include "operators/conv/solvers/kernels/patch_gradients/tiling.h"

namespace portafilter {
namespace patch_gradients {
namespace {

class Solver final : public BoxSolver<Tiling> {
 public:
  Solver()
      : BoxSolver("patch_gradients", feature::kNone, /*most_candidates=*/3) {}

 private:
  Status CheckLayer(const ConvProblem& problem) const override {
    const ConvGeometry& g = problem.geometry;
    if (!problem.has_data_pass() || !problem.wgrad || g.groups != 1) {
      return Unsupported("it computes a data pass with dW, for one group");
    }
    if (problem.sums == problem.writes) {
      return Unsupported("it sums only what the data pass reads");
    }
    PF_RETURN_IF_ERROR(CheckBoxes(problem));
    for (const ConvAxis& axis : g.axes) {
      if (axis.pad != 0 || axis.stride != axis.kernel ||
          axis.reach() != axis.kernel || axis.in != axis.out * axis.kernel) {
        return Unsupported("the windows do not tile X");
      }
    }
    return Layer::Of(problem).source().blocks() <= kMostProducts
               ? OkStatus()
               : Unsupported("the data pass sums over more than ",
                             kMostProducts * kBlock, " values");
  }

  std::vector<Tiling> Rank(const ConvRequest& request) const override {
    return RankTilings(request);
  }
};

}  // namespace
}  // namespace patch_gradients

const ConvSolver& PatchGradientsSolver() {
  static const auto* const solver = new patch_gradients::Solver;
  return *solver;
}

}  // namespace portafilter
