#include "operators/conv/solvers/kernels/halo/halo.h"

#include <algorithm>

#include "operators/conv/solvers/kernels/halo/plan.h"

namespace portafilter {
namespace halo {
namespace {

constexpr size_t kMostCandidates = 8;

class Solver final : public ConvSolver {
 public:
  Solver()
      : ConvSolver("halo", Role::kKernel,
                   feature::kEpilogue | feature::kFusions) {}

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    const StatusOr<Layer> layer = Layer::Of(request.problem);
    if (!layer.ok()) return std::nullopt;
    const std::vector<Tiling> tilings = RankTilings(request, *layer);
    if (tilings.empty()) return std::nullopt;
    return Work{.kernel = layer->phases() > 1 ? "halo_phases" : "halo",
                .bytes = LeastBytes(request.problem),
                .clocks = tilings.front().clocks * request.gpu.multiprocessors};
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    PF_ASSIGN_OR_RETURN(const Layer layer, Layer::Of(request.problem));
    std::vector<Candidate> candidates;
    for (const Tiling& tiling : RankTilings(request, layer)) {
      if (candidates.size() == kMostCandidates) break;
      candidates.push_back({tiling.Name()});
    }
    if (candidates.empty()) return Unsupported("no tile fits in shared memory");
    return candidates;
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& config,
                           InnerPlanner& /*inner*/) const override {
    PF_ASSIGN_OR_RETURN(const Layer layer, Layer::Of(request.problem));
    for (const Tiling& tiling : RankTilings(request, layer)) {
      if (tiling.Name() == config) {
        return MakePlan(request.problem, layer, tiling);
      }
    }
    return Unsupported("it has no tiling '", config, "' for this problem");
  }

 private:
  Status CheckClass(const ConvRequest& request) const override {
    if (request.gpu.compute_capability != 90) {
      return Unsupported("it needs compute capability 9.0");
    }
    if (!request.policy.tensor_cores)
      return Unsupported("it uses tensor cores");
    if (request.problem.pass_count() > 1 || request.problem.geometry.empty()) {
      return Unsupported("it computes only a data pass that is not empty");
    }
    PF_RETURN_IF_ERROR(Layer::Of(request.problem).status());
    return CheckBuilt();
  }
};

}  // namespace
}  // namespace halo

const ConvSolver& HaloSolver() {
  static const auto* const solver = new halo::Solver;
  return *solver;
}

}  // namespace portafilter
