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
    return layer.ok() && layer->phases() > 1 ? "halo_phases" : "halo";
  }
};

}  // namespace
}  // namespace halo

const ConvSolver& HaloSolver() {
  static const auto* const solver = new halo::Solver;
  return *solver;
}

}  // namespace portafilter
