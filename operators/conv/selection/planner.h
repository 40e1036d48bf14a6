// Builds plans from a list of solvers without timing anything.
#ifndef PORTAFILTER_OPERATORS_CONV_SELECTION_PLANNER_H_
#define PORTAFILTER_OPERATORS_CONV_SELECTION_PLANNER_H_

#include <functional>
#include <string>
#include <vector>

#include "core/status.h"
#include "operators/conv/selection/choice.h"
#include "operators/conv/solver.h"

namespace portafilter {

using SolverList = std::vector<const ConvSolver*>;

// Whether the solver copies tensors or runs its inner problem several times.
inline bool IsRewrite(const ConvSolver& solver) {
  return solver.role() == ConvSolver::Role::kRewrite ||
         solver.role() == ConvSolver::Role::kBatchSplit;
}

// What is asked for an inner problem of `solver`, which keeps `reserved` bytes
// of the workspace limit.
StatusOr<ConvRequest> InnerRequest(const ConvSolver& solver,
                                   ConvRequest request,
                                   const ConvProblem& problem, size_t reserved);

// Immutable; any thread may call it.
class ConvPlanner {
 public:
  // Decides an inner problem of a rewrite.
  using InnerSource = std::function<StatusOr<ChosenPlan>(const ConvRequest&)>;

  // Sees every plan as it is built, inner ones first. It may change the plan,
  // or refuse it.
  using Inspector =
      std::function<Status(const ConvSolver&, const ConvRequest&, ChosenPlan&)>;

  explicit ConvPlanner(SolverList solvers, Inspector inspector = nullptr)
      : solvers_(std::move(solvers)), inspector_(std::move(inspector)) {}

  const SolverList& solvers() const { return solvers_; }

  StatusOr<const ConvSolver*> Find(const std::string& name) const;

  // Whether the policy allows the solver, and the solver takes the problem.
  static Status CheckEligible(const ConvSolver& solver,
                              const ConvRequest& request);

  // The eligible solvers. A tier is for when the ones before it give no plan.
  std::vector<SolverList> Tiers(const ConvRequest& request) const;

  // Builds one candidate, and refuses it if it is over the workspace limit.
  StatusOr<ChosenPlan> Build(const ConvSolver& solver,
                             const ConvRequest& request,
                             const std::string& config,
                             const InnerSource& source) const;

  // Of the candidates that build, the one with the least estimated time.
  StatusOr<ChosenPlan> ByRule(ConvRequest request) const;

  // Builds a stored choice again, checking it as if it were new.
  StatusOr<ChosenPlan> Replay(const ConvRequest& request,
                              const ConvChoice& choice) const;

 private:
  SolverList solvers_;
  Inspector inspector_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SELECTION_PLANNER_H_
