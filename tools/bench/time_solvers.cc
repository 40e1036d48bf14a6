// Times each solver's own work on the problems of standard input, one on each
// line. It prints the CSV that fit_rates.py reads.
#include <iostream>
#include <optional>
#include <string>
#include <tuple>

#include "core/cuda/stream.h"
#include "operators/conv/gpu_conv.h"
#include "operators/conv/rates.h"
#include "operators/conv/verify/gpu_lab.h"

namespace portafilter {
namespace {

StatusOr<ChosenPlan> PlanNothing(const ConvRequest& /*request*/) {
  return ChosenPlan{{},
                    {0, [](const auto&, const auto&) { return OkStatus(); }}};
}

// The rule's first choice among a kernel's candidates, or each of a rewrite's.
Status TimeSolver(const ConvSolver& solver, const ConvRequest& request,
                  ConvTrial& trial) {
  constexpr double kTooSlowToRepeat = 2000;
  const auto candidates = solver.Candidates(request);
  if (!candidates.ok()) return OkStatus();
  for (const Candidate& candidate : *candidates) {
    const std::optional<Work> work = solver.WorkOf(request, candidate.config);
    if (!work || work->launches == 0 || candidate.compiles) continue;
    const auto built = GpuSelector().planner().Build(
        solver, request, candidate.config, PlanNothing);
    if (!built.ok()) continue;
    PF_ASSIGN_OR_RETURN(double time, trial.Microseconds(built->plan, 1));
    if (time < kTooSlowToRepeat) {
      PF_ASSIGN_OR_RETURN(time, trial.Microseconds(built->plan, 5));
    }
    const PeakTimes peak = AtPeakRates(*work, request.gpu);
    std::cout << request.problem << "," << solver.name() << "," << work->kernel
              << "," << work->launches << "," << peak.memory << "," << peak.math
              << "," << work->depth << "," << time << "\n";
    if (!solver.has_inner_problems()) break;
  }
  return OkStatus();
}

Status TimeProblem(const Context& context, const std::string& text) {
  PF_ASSIGN_OR_RETURN(const ConvProblem problem, ParseProblem(text));
  PF_ASSIGN_OR_RETURN(
      const ConvRequest request,
      GpuConv({.workspace_limit = kNoLimit}).RequestFor(context, problem));
  GpuLab lab(context);
  PF_ASSIGN_OR_RETURN(const auto trial, lab.Prepare(request));
  // A check fills the inputs, whatever its verdict.
  std::ignore = trial->Verify(PlanNothing(request)->plan);
  for (const ConvSolver* solver : GpuSelector().planner().solvers()) {
    if (solver->role() != ConvSolver::Role::kBatchSplit &&
        ConvPlanner::CheckEligible(*solver, request).ok()) {
      PF_RETURN_IF_ERROR(TimeSolver(*solver, request, *trial));
    }
    // Under the usual limit, cuDNN may have only its scalar engines left.
    ConvRequest limited = request;
    limited.policy.workspace_limit = kDefaultWorkspaceLimit;
    if (solver->name() == "cudnn" && solver->CheckApplicable(request).ok() &&
        solver->WorkOf(limited, "").value_or(Work()).kernel !=
            solver->WorkOf(request, "").value_or(Work()).kernel) {
      PF_RETURN_IF_ERROR(TimeSolver(*solver, limited, *trial));
    }
  }
  return OkStatus();
}

Status TimeProblems() {
  PF_RETURN_IF_ERROR(CheckUsable(Device::Cuda()));
  PF_ASSIGN_OR_RETURN(const auto stream, CreateStream());
  std::cout << "problem,solver,kernel,launches,memory_us,math_us,depth,us\n";
  for (std::string line; std::getline(std::cin, line);) {
    PF_RETURN_IF_ERROR(
        TimeProblem({Device::Cuda(), stream.get()}, line).WithContext(line));
  }
  return OkStatus();
}

}  // namespace
}  // namespace portafilter

int main() {
  const portafilter::Status status =
      portafilter::CatchExceptions(portafilter::TimeProblems);
  if (!status.ok()) std::cerr << "time_solvers: " << status << "\n";
  return status.ok() ? 0 : 1;
}
