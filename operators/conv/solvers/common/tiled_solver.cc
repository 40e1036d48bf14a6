#include "operators/conv/solvers/common/tiled_solver.h"

#include <utility>

namespace portafilter {

Status TiledSolver::CheckClass(const ConvRequest& request) const {
  return CheckAndListPlans(request).status();
}

StatusOr<std::vector<Candidate>> TiledSolver::Candidates(
    const ConvRequest& request) const {
  PF_ASSIGN_OR_RETURN(auto plans, CheckAndListPlans(request));
  std::vector<Candidate> candidates;
  candidates.reserve(plans.size());
  for (NamedPlan& named : plans) {
    candidates.push_back({.config = std::move(named.config)});
  }
  return candidates;
}

StatusOr<ConvPlan> TiledSolver::Build(const ConvRequest& request,
                                      const std::string& config,
                                      InnerPlanner& /*inner*/) const {
  PF_ASSIGN_OR_RETURN(auto plans, CheckAndListPlans(request));
  for (NamedPlan& named : plans) {
    if (named.config == config) return std::move(named.plan);
  }
  return Unsupported("it has no tiling '", config, "' for this problem");
}

StatusOr<std::vector<NamedPlan>> TiledSolver::CheckAndListPlans(
    const ConvRequest& request) const {
  const ConvProblem& problem = request.problem;
  if (uses_tensor_cores_ && !request.policy.tensor_cores) {
    return Unsupported("it uses tensor cores");
  }
  if (problem.has_data_pass() ? problem.pass_count() > 1 : !problem.wgrad) {
    return Unsupported("it computes either a data pass or dW");
  }
  if (problem.geometry.empty()) return Unsupported("a tensor is empty");
  PF_ASSIGN_OR_RETURN(auto plans, ListPlans(request));
  if (plans.empty()) return Unsupported("no tile fits in shared memory");
  return plans;
}

}  // namespace portafilter
