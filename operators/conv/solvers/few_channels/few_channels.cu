#include "operators/conv/solvers/few_channels/few_channels.h"
#include "operators/conv/solvers/few_channels/passes.h"

namespace portafilter {
namespace {

class FewChannels final : public TiledSolver {
 public:
  FewChannels() : TiledSolver("few_channels") {}

 private:
  StatusOr<std::vector<NamedPlan>> ListPlans(
      const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    PF_ASSIGN_OR_RETURN(const auto layer, few_channels::Layer::Of(problem));
    if (problem.sums == layer.thin_side()) {
      return Unsupported("it sums only the side with many channels");
    }
    if (problem.wgrad)
      return few_channels::filter_gradient::Plans(request, layer);
    if (problem.writes == layer.wide_side()) {
      return few_channels::widening::Plans(request, layer);
    }
    if (problem.geometry.rank() != 2) {
      return Unsupported("it writes the side with few channels only in 2D");
    }
    return few_channels::thinning::Plans(request, layer);
  }

  bool IsPreferred(const ConvRequest& request) const override {
    const ConvGeometry& g = request.problem.geometry;
    return g.taps() > 1 && std::min(g.channels, g.filters) <= 4;
  }
};

}  // namespace

const ConvSolver& FewChannelsSolver() {
  static const auto* const solver = new FewChannels;
  return *solver;
}

}  // namespace portafilter
