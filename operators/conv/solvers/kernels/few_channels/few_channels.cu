#include "operators/conv/solvers/kernels/few_channels/few_channels.h"
#include "operators/conv/solvers/kernels/few_channels/passes.h"

namespace portafilter {
namespace {

class FewChannels final : public TiledSolver {
 public:
  FewChannels() : TiledSolver("few_channels", feature::kEpilogue) {}

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    const auto layer = few_channels::Layer::Of(problem);
    if (!layer.ok()) return std::nullopt;
    const double positions = BytesOf(problem, g.batch * g.y_positions());
    if (problem.writes != layer->thin_side()) {
      return Work{StrCat("few_channels", PassSuffix(problem)),
                  LeastBytes(problem),
                  positions * RoundUp(layer->taps * layer->channels, 16) *
                      RoundUp(layer->filters, 32)};
    }
    const int phases = layer->height.stride * layer->width.stride;
    return Work{"few_channels_thinning", LeastBytes(problem),
                positions * layer->taps * layer->filters *
                    RoundUp(layer->channels * phases, 16) / phases};
  }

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
};

}  // namespace

const ConvSolver& FewChannelsSolver() {
  static const auto* const solver = new FewChannels;
  return *solver;
}

}  // namespace portafilter
