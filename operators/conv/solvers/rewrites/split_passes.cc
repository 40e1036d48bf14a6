#include "operators/conv/solvers/rewrites/split_passes.h"

#include <algorithm>
#include <utility>

namespace portafilter {
namespace {

class SplitPasses final : public SingleCandidateSolver {
 public:
  SplitPasses()
      : SingleCandidateSolver("split", Role::kAdapter,
                              feature::kPlain | feature::kGradientFusions) {}

  Status CheckClass(const ConvRequest& request) const override {
    return request.problem.pass_count() > 1 ? OkStatus()
                                            : Unsupported("there is one pass");
  }

  std::optional<Work> WorkOf(const ConvRequest& /*request*/,
                             const std::string& /*config*/) const override {
    return Work{.launches = 0};
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& /*config*/,
                           InnerPlanner& inner) const override {
    // The parameters' gradients stay together at first, since some kernels
    // yield both at once. That problem may then be split again.
    const ConvProblem& problem = request.problem;
    const auto [one, other] =
        problem.has_data_pass()
            ? std::pair(problem.OnlyDataPass(), problem.WithoutDataPass())
            : std::pair(problem.OnlyFilterGradient(),
                        problem.OnlyBiasGradient());
    PF_ASSIGN_OR_RETURN(ConvPlan first, inner.Plan(one, 0));
    PF_ASSIGN_OR_RETURN(ConvPlan second, inner.Plan(other, 0));
    return ConvPlan{
        std::max(first.workspace_bytes, second.workspace_bytes),
        [first, second](const ConvBuffers& buffers, const ConvLaunch& launch) {
          PF_RETURN_IF_ERROR(first.run(buffers, launch));
          return second.run(buffers, launch);
        }};
  }
};

}  // namespace

const ConvSolver& SplitPassesSolver() {
  static const auto* const solver = new SplitPasses;
  return *solver;
}

}  // namespace portafilter
