#include "operators/conv/selection/plan_checker.h"

#include <utility>

#include "core/log.h"

namespace portafilter {

// The making of one plan.
class PlanChecker::Inspection {
 public:
  // With no lab it runs no check.
  Inspection(PlanChecker& checker, ConvLab* lab)
      : checker_(checker), lab_(lab) {}

  // OK, a verdict that condemns, or why there is no verdict.
  Status Check(const ConvRequest& request, const ChosenPlan& chosen) {
    // There is no arithmetic to get wrong.
    if (request.problem.geometry.empty()) return OkStatus();
    if (auto known = checker_.verdicts_.Find(request, chosen)) return *known;
    if (lab_ == nullptr) return Unavailable("checks are off");
    const auto trial = lab_->Prepare(request);
    if (!trial.ok()) return Unavailable(trial.status());
    Status verdict = (*trial)->Verify(chosen.plan);
    if (verdict.code() == StatusCode::kUnavailable) {
      gpu_failure_ = verdict.WithContext("checking ", chosen.choice);
    }
    return checker_.verdicts_.Remember(request, chosen, verdict);
  }

  StatusOr<CheckedPlan> MakeByParts(const ConvRequest& request,
                                    const Maker& make) {
    PF_RETURN_IF_ERROR(gpu_failure_);
    const ConvPlanner planner(
        checker_.planner_.solvers(),
        [this](const ConvSolver& solver, const ConvRequest& part,
               ChosenPlan& chosen) { return Inspect(solver, part, chosen); });
    StatusOr<ChosenPlan> chosen = make(planner, request);
    PF_RETURN_IF_ERROR(gpu_failure_);
    if (!chosen.ok()) return chosen.status();
    // The whole plan was the last to be inspected.
    if (!obstacle_.ok() && lab_ != nullptr) {
      WarnOnce(StrCat("running ", chosen->choice, " unchecked for ",
                      request.problem, ": ", obstacle_));
    }
    return CheckedPlan{*std::move(chosen), obstacle_.ok(), outdated_};
  }

 private:
  Status Inspect(const ConvSolver& solver, const ConvRequest& request,
                 ChosenPlan& chosen) {
    PF_RETURN_IF_ERROR(gpu_failure_);
    Status verdict = Check(request, chosen);
    obstacle_ = Condemns(verdict) ? OkStatus() : verdict;
    if (verdict.ok()) return verdict;
    const ConvPolicy& policy = request.policy;
    if (!Condemns(verdict)) {
      // A plan of several kernels may have accumulated already when one
      // refuses.
      const bool can_start_over = solver.role() == ConvSolver::Role::kKernel ||
                                  !request.problem.accumulate;
      if (can_start_over && policy.solver.empty() &&
          !policy.forces_algorithm()) {
        chosen.plan.run = WithSubstitute(request, chosen);
      }
      return OkStatus();
    }
    if (!policy.forces_algorithm()) {
      WarnOfDropped(request, chosen.choice, verdict);
      return verdict.WithContext(chosen.choice, " failed its check");
    }
    if (verdict.code() == StatusCode::kUnsupported) return verdict;
    // The plans around it fail for the same reason.
    if (!std::exchange(has_excused_, true)) {
      WarnOnce(StrCat("running the forced ", chosen.choice, " for ",
                      request.problem,
                      ", though it failed its check: ", verdict));
    }
    return OkStatus();
  }

  // A plan may build and still refuse to run. Then the next one that fits the
  // same workspace finishes the call.
  decltype(ConvPlan::run) WithSubstitute(ConvRequest request,
                                         const ChosenPlan& chosen) const {
    request.policy.workspace_limit = chosen.plan.workspace_bytes;
    request.policy.nesting = Nesting::kOutermost;
    request.wants_more_candidates = true;
    return [checker = &checker_, outdated = outdated_,
            request = std::move(request),
            current = std::make_shared<ChosenPlan>(chosen)](
               const ConvBuffers& buffers, ConvLaunch launch) -> Status {
      // What was packed is for the first plan.
      if (*outdated) launch.packed = nullptr;
      Status status = current->plan.run(buffers, launch);
      if (status.code() != StatusCode::kUnsupported) return status;
      *outdated = true;
      WarnOfDropped(request, current->choice,
                    checker->verdicts_.Remember(request, *current, status));
      PF_ASSIGN_OR_RETURN(*current,
                          Inspection(*checker, nullptr)
                              .MakeByParts(request, &ConvPlanner::ByRule));
      return current->plan.run(buffers, launch.After(0));
    };
  }

  PlanChecker& checker_;
  ConvLab* lab_;
  Status gpu_failure_;
  Status obstacle_;  // To checking the plan that was inspected last.
  bool has_excused_ = false;
  std::shared_ptr<std::atomic<bool>> outdated_ =
      std::make_shared<std::atomic<bool>>(false);
};

StatusOr<CheckedPlan> PlanChecker::Make(ConvRequest request, const Maker& make,
                                        ConvLab& lab) {
  Inspection inspection(*this, enabled_ ? &lab : nullptr);
  PF_ASSIGN_OR_RETURN(ChosenPlan chosen, make(planner_, request));
  const Status verdict = inspection.Check(request, chosen);
  if (verdict.ok()) return CheckedPlan{std::move(chosen)};
  request.wants_more_candidates = Condemns(verdict);
  return inspection.MakeByParts(request, make);
}

}  // namespace portafilter
