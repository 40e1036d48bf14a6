#include "operators/conv/solvers/kernels/narrow_groups/kernel.h"
#include "operators/conv/solvers/kernels/narrow_groups/narrow_groups.h"
#include "operators/conv/solvers/kernels/narrow_groups/tile_choice.h"

namespace portafilter {
namespace narrow_groups {
namespace {

class Solver final : public ConvSolver {
 public:
  Solver() : ConvSolver("narrow_groups", Role::kKernel, feature::kEpilogue) {}

  Status CheckClass(const ConvRequest& request) const override {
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
      candidates.push_back({ToString(config)});
    }
    return candidates;
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    const int64_t terms = RoundUp(g.group_channels(), kBlockChannels);
    return Work{.kernel = StrCat("narrow_groups", PassSuffix(problem),
                                 problem.order == Order::kNchw ? "_nchw" : ""),
                .bytes = LeastBytes(problem),
                .product_bytes = MultiplyAdds(problem) *
                                 BytesOf(problem, terms) /
                                 static_cast<double>(g.group_channels()),
                .depth = static_cast<double>(g.taps() * terms)};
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
