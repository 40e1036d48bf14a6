#include "operators/conv/solvers/kernels/halo/halo.h"

#include "operators/conv/solvers/common/box_solver.h"
#include "operators/conv/solvers/kernels/halo/plan.h"

namespace portafilter {
namespace halo {
namespace {

class Solver final : public BoxSolver<Tiling> {
 public:
  Solver()
      : BoxSolver("halo",
                  feature::kEpilogue | feature::kFusions | feature::kStrides,
                  /*most_candidates=*/8) {}

 private:
  Status CheckLayer(const ConvProblem& problem) const override {
    return Layer::Of(problem).status();
  }

  std::vector<Tiling> Rank(const ConvRequest& request) const override {
    const StatusOr<Layer> layer = Layer::Of(request.problem);
    return layer.ok() ? RankTilings(request, *layer) : std::vector<Tiling>();
  }

  std::string RowOfRates(const ConvProblem& problem) const override {
    const StatusOr<Layer> layer = Layer::Of(problem);
    if (!layer.ok()) return "halo";
    const auto may_skip = [](const Layer::Axis& axis) {
      return axis.taps > 1 && axis.short_phases > 0;
    };
    if (std::ranges::any_of(layer->axes, may_skip)) return "halo_short_phases";
    if (layer->phases() > 1) return "halo_phases";
    const auto strides = [](const Layer::Axis& axis) {
      return axis.stride > 1;
    };
    return std::ranges::any_of(layer->axes, strides) ? "halo_strided" : "halo";
  }
};

}  // namespace
}  // namespace halo

const ConvSolver& HaloSolver() {
  static const auto* const solver = new halo::Solver;
  return *solver;
}

}  // namespace portafilter
