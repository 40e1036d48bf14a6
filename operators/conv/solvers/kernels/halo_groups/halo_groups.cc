#include "operators/conv/solvers/kernels/halo_groups/halo_groups.h"

#include <bit>

#include "operators/conv/solvers/common/box_solver.h"
#include "operators/conv/solvers/kernels/halo_groups/tiling.h"

namespace portafilter {
namespace halo_groups {
namespace {

Status CheckPasses(const ConvProblem& problem) {
  if (!problem.wgrad) {
    return problem.has_bias_gradient()
               ? Unsupported("it computes db only with dW")
               : OkStatus();
  }
  return problem.has_epilogue() ? Unsupported("it has no epilogue beside dW")
                                : OkStatus();
}

class Solver final : public BoxSolver<Tiling> {
 public:
  Solver()
      : BoxSolver("halo_groups",
                  feature::kBias | feature::kRelu | feature::kOtherActivation |
                      feature::kStatistics,
                  /*most_candidates=*/8) {}

 private:
  Status CheckLayer(const ConvProblem& problem) const override {
    const ConvGeometry& g = problem.geometry;
    const int64_t taps = g.width().kernel;
    const int64_t width = g.group_channels();
    if (g.rank() != 2 || g.height().kernel != taps ||
        (taps != 3 && taps != 5 && taps != 7)) {
      return Unsupported("the filter is not 3x3, 5x5 or 7x7");
    }
    if (g.groups == 1 || g.filters != g.channels ||
        !std::has_single_bit<uint64_t>(width) ||
        width > (taps == 3 ? kMostSpan : 1) * kVectorChannels) {
      return Unsupported(
          "it takes groups of 1, 2, 4 or 8 channels on both sides, and for a "
          "3x3 filter 16 or 32");
    }
    for (const ConvAxis& axis : g.axes) {
      if (axis.stride != 1 || axis.dilation != 1) {
        return Unsupported("it takes no stride or dilation");
      }
    }
    PF_RETURN_IF_ERROR(CheckPasses(problem));
    PF_RETURN_IF_ERROR(CheckBoxes(problem));
    const Layer layer = Layer::Of(problem);
    return problem.sums != layer.halo || layer.CenterCoversHalo()
               ? OkStatus()
               : Unsupported("its tiles miss a part of what db needs");
  }

  std::vector<Tiling> Rank(const ConvRequest& request) const override {
    return RankTilings(request);
  }

  std::string RowOfRates(const ConvProblem& problem) const override {
    return StrCat(name(), PassSuffix(problem));
  }
};

}  // namespace
}  // namespace halo_groups

const ConvSolver& HaloGroupsSolver() {
  static const auto* const solver = new halo_groups::Solver;
  return *solver;
}

}  // namespace portafilter
