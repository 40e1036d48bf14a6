#include "operators/conv/solvers/narrow_groups/kernel.h"
#include "operators/conv/solvers/narrow_groups/narrow_groups.h"
#include "operators/conv/solvers/narrow_groups/tile_choice.h"

namespace portafilter {
namespace narrow_groups {
namespace {

bool IsPreferred(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  const int64_t widest = std::max(g.group_channels(), g.group_filters());
  // cuDNN's bare 3x3 depthwise data passes run at the speed of memory.
  if (widest == 1)
    return g.taps() > 9 || problem.wgrad || problem.has_epilogue();
  return g.taps() > 1 && widest <= 16;
}

class Solver final : public ConvSolver {
 public:
  Solver() : ConvSolver("narrow_groups", Role::kKernel) {}

  Status CheckApplicable(const ConvRequest& request) const override {
    if (!request.policy.tensor_cores) {
      return Unsupported("it uses tensor cores");
    }
    PF_ASSIGN_OR_RETURN(const Mapping mapping, MapProblem(request.problem));
    return MakeTiling(mapping, SmallestConfig(mapping), request.gpu, kNoLimit)
               ? OkStatus()
               : Unsupported("no tile fits in shared memory");
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    PF_ASSIGN_OR_RETURN(const Mapping mapping, MapProblem(request.problem));
    std::vector<Candidate> candidates;
    for (const TileConfig& config : ChooseConfigs(mapping, request.gpu)) {
      candidates.push_back(
          {ToString(config),
           candidates.empty() && IsPreferred(request.problem)});
    }
    return candidates;
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& config,
                           InnerPlanner& /*inner*/) const override {
    PF_ASSIGN_OR_RETURN(const Mapping mapping, MapProblem(request.problem));
    const std::optional<TileConfig> parsed = ParseTileConfig(config);
    const std::optional<Tiling> tiling =
        parsed ? MakeTiling(mapping, *parsed, request.gpu,
                            request.policy.effective_limit())
               : std::nullopt;
    if (!tiling) return InvalidArgument("the tile '", config, "' does not fit");
    return MakePlan(request.problem, mapping, *tiling);
  }
};

}  // namespace
}  // namespace narrow_groups

const ConvSolver& NarrowGroupsSolver() {
  static const auto* const solver = new narrow_groups::Solver;
  return *solver;
}

}  // namespace portafilter
