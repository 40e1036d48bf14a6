#include "operators/conv/selection/planner.h"

#include <algorithm>
#include <utility>

#include "operators/conv/selection/rule.h"

namespace portafilter {
namespace {

using Role = ConvSolver::Role;

// Notes what was chosen for the inner problems.
class RecordingInnerPlanner final : public InnerPlanner {
 public:
  RecordingInnerPlanner(const ConvSolver& solver, const ConvRequest& outer,
                        const ConvPlanner::InnerSource& source)
      : solver_(solver), outer_(outer), source_(source) {}

  StatusOr<ConvPlan> Plan(const ConvProblem& problem,
                          size_t reserved) override {
    PF_ASSIGN_OR_RETURN(const ConvRequest request,
                        InnerRequest(solver_, outer_, problem, reserved));
    PF_ASSIGN_OR_RETURN(ChosenPlan chosen, source_(request));
    choices_.push_back(std::move(chosen.choice));
    calls_library_ |= chosen.plan.calls_library;
    return std::move(chosen.plan);
  }

  std::vector<ConvChoice> TakeChoices() { return std::move(choices_); }
  bool calls_library() const { return calls_library_; }

 private:
  const ConvSolver& solver_;
  const ConvRequest& outer_;
  const ConvPlanner::InnerSource& source_;
  std::vector<ConvChoice> choices_;
  bool calls_library_ = false;
};

Status CheckAllowed(const ConvSolver& solver, const ConvRequest& request) {
  const ConvPolicy& policy = request.policy;
  const Role role = solver.role();
  if (request.problem.geometry.empty()) {
    return role == Role::kLastResort || !request.problem.is_plain()
               ? OkStatus()
               : Unsupported("a tensor is empty");
  }
  if (role == Role::kAdapter) return OkStatus();
  if (policy.forces_algorithm() != (role == Role::kForced)) {
    return Unsupported(role == Role::kForced ? "no" : "an",
                       " algorithm is forced");
  }
  if (role == Role::kForced) return OkStatus();
  if (!policy.solver.empty() && policy.solver != solver.name()) {
    return Unsupported("another solver is forced");
  }
  const bool nests =
      role == Role::kKernel || policy.nesting == Nesting::kOutermost ||
      (role == Role::kRewrite && policy.nesting == Nesting::kInBatchSplit);
  return nests ? OkStatus() : Unsupported("the problem is already rewritten");
}

}  // namespace

StatusOr<ConvRequest> InnerRequest(const ConvSolver& solver,
                                   ConvRequest request,
                                   const ConvProblem& problem,
                                   size_t reserved) {
  ConvPolicy& policy = request.policy;
  PF_RETURN_IF_ERROR(policy.CheckWorkspace(reserved));
  if (policy.workspace_limit != kNoLimit) {
    policy.workspace_limit -= std::min(reserved, policy.workspace_limit);
  }
  if (policy.solver == solver.name()) policy.solver.clear();
  if (solver.role() == Role::kRewrite) policy.nesting = Nesting::kInRewrite;
  if (solver.role() == Role::kBatchSplit) {
    policy.nesting = Nesting::kInBatchSplit;
  }
  request.problem = problem;
  policy = policy.For(problem);
  return request;
}

StatusOr<const ConvSolver*> ConvPlanner::Find(const std::string& name) const {
  std::vector<std::string_view> names;
  for (const ConvSolver* solver : solvers_) {
    if (solver->name() == name) return solver;
    names.push_back(solver->name());
  }
  return InvalidArgument("there is no solver '", name, "'; expected one of ",
                         StrJoin(names, ", "));
}

Status ConvPlanner::CheckEligible(const ConvSolver& solver,
                                  const ConvRequest& request) {
  PF_RETURN_IF_ERROR(CheckAllowed(solver, request));
  return solver.CheckApplicable(request);
}

std::vector<SolverList> ConvPlanner::Tiers(const ConvRequest& request) const {
  std::vector<SolverList> tiers(3);
  for (const ConvSolver* solver : solvers_) {
    if (!CheckEligible(*solver, request).ok()) continue;
    if (solver->name() == request.policy.solver) {
      tiers[0].push_back(solver);
    } else {
      tiers[solver->role() == Role::kLastResort ? 2 : 1].push_back(solver);
    }
  }
  std::erase(tiers, SolverList());
  return tiers;
}

StatusOr<ChosenPlan> ConvPlanner::Build(const ConvSolver& solver,
                                        const ConvRequest& request,
                                        const std::string& config,
                                        const InnerSource& source) const {
  RecordingInnerPlanner inner(solver, request, source);
  PF_ASSIGN_OR_RETURN(ConvPlan plan, solver.Build(request, config, inner));
  PF_RETURN_IF_ERROR(request.policy.CheckWorkspace(plan.workspace_bytes));
  plan.calls_library |= inner.calls_library();
  ChosenPlan chosen = {
      {std::string(solver.name()), config, inner.TakeChoices()},
      std::move(plan)};
  if (inspector_) PF_RETURN_IF_ERROR(inspector_(solver, request, chosen));
  return chosen;
}

StatusOr<ChosenPlan> ConvPlanner::ByRule(ConvRequest request) const {
  // Solvers offer a search candidates that are safe only once verified.
  request.policy.search = false;
  return Rule(*this).Choose(request);
}

StatusOr<ChosenPlan> ConvPlanner::Replay(const ConvRequest& request,
                                         const ConvChoice& choice) const {
  PF_ASSIGN_OR_RETURN(const ConvSolver* solver, Find(choice.solver));
  PF_RETURN_IF_ERROR(CheckEligible(*solver, request));
  size_t next = 0;
  return Build(*solver, request, choice.config,
               [&](const ConvRequest& inner) -> StatusOr<ChosenPlan> {
                 if (next == choice.inner.size()) {
                   return InvalidArgument("an inner choice is missing");
                 }
                 return Replay(inner, choice.inner[next++]);
               });
}

}  // namespace portafilter
