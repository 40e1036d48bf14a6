#include "operators/conv/selection/rule.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "operators/conv/rates.h"

namespace portafilter {
namespace {

// Longer than any estimate, and yet finite, so that what is added still tells.
constexpr double kWithoutEstimate = 1e12;

double OwnMicroseconds(const ConvSolver& solver, const ConvRequest& request,
                       const std::string& config) {
  const std::optional<Work> work = solver.WorkOf(request, config);
  return work ? Microseconds(*work, request.gpu) : kWithoutEstimate;
}

// No inner plans can do the problem's work in less.
double LeastMicroseconds(const ConvRequest& request) {
  return AtPeakRates({.bytes = LeastBytes(request.problem)}, request.gpu)
      .memory;
}

}  // namespace

// Gives a rewrite empty plans, and adds up what the real ones would take.
class Rule::InnerEstimates final : public InnerPlanner {
 public:
  InnerEstimates(Rule& rule, const ConvSolver& solver, const ConvRequest& outer)
      : rule_(rule), solver_(solver), outer_(outer) {}

  StatusOr<ConvPlan> Plan(const ConvProblem& problem,
                          size_t reserved) override {
    return PlanRepeated(problem, reserved, 1);
  }

  StatusOr<ConvPlan> PlanRepeated(const ConvProblem& problem, size_t reserved,
                                  int64_t runs) override {
    PF_ASSIGN_OR_RETURN(const ConvRequest request,
                        InnerRequest(solver_, outer_, problem, reserved));
    microseconds_ += static_cast<double>(runs) * rule_.Estimate(request);
    return ConvPlan();
  }

  double microseconds() const { return microseconds_; }

 private:
  Rule& rule_;
  const ConvSolver& solver_;
  const ConvRequest& outer_;
  double microseconds_ = 0;
};

void Rule::Enter(const ConvSolver& solver, const ConvRequest& request,
                 Queue& queue) {
  if (!solver.has_inner_problems()) {
    queue.insert(
        {OwnMicroseconds(solver, request, ""), {Option::kUnlisted, &solver}});
    return;
  }
  const auto candidates = solver.Candidates(request);
  if (!candidates.ok()) {
    // If all else fails, listing them again gives the reason.
    queue.insert({INFINITY, {Option::kUnlisted, &solver}});
    return;
  }
  for (const Candidate& candidate : *candidates) {
    queue.insert({OwnMicroseconds(solver, request, candidate.config) +
                      LeastMicroseconds(request),
                  {Option::kBounded, &solver, candidate.config}});
  }
}

std::vector<Rule::Queue>& Rule::TiersOf(const ConvRequest& request) {
  for (Ranking& known : rankings_) {
    if (known.problem == request.problem && known.policy == request.policy) {
      return known.tiers;
    }
  }
  std::vector<Queue> tiers;
  for (const SolverList& tier : planner_.Tiers(request)) {
    Queue& queue = tiers.emplace_back();
    for (const ConvSolver* solver : tier) Enter(*solver, request, queue);
  }
  rankings_.push_back({request.problem, request.policy, std::move(tiers)});
  return rankings_.back().tiers;
}

void Rule::SettleHead(const ConvRequest& request, Queue& queue) {
  while (!queue.empty() && queue.begin()->second.stage == Option::kBounded) {
    auto head = queue.extract(queue.begin());
    Option& option = head.mapped();
    InnerEstimates inner(*this, *option.solver, request);
    const bool builds =
        option.solver->Build(request, option.config, inner).ok();
    head.key() = builds
                     ? OwnMicroseconds(*option.solver, request, option.config) +
                           inner.microseconds()
                     : INFINITY;
    option.stage = Option::kEstimated;
    queue.insert(std::move(head));
  }
}

double Rule::Estimate(const ConvRequest& request) {
  double least = INFINITY;
  for (Queue& queue : TiersOf(request)) {
    SettleHead(request, queue);
    if (!queue.empty()) least = queue.begin()->first;
    if (std::isfinite(least)) break;
  }
  return least;
}

Status Rule::ExplainRefusal(const ConvRequest& request) const {
  const std::string& name = request.policy.solver;
  if (name.empty()) return Unsupported("no solver takes it");
  PF_ASSIGN_OR_RETURN(const ConvSolver* solver, planner_.Find(name));
  const Status eligible = ConvPlanner::CheckEligible(*solver, request);
  return Unsupported(
      "the forced solver '", name, "' does not take ", request.problem, ": ",
      eligible.ok() ? "it has no candidate" : eligible.message());
}

StatusOr<ChosenPlan> Rule::Choose(const ConvRequest& request) {
  Status failure;
  // Running out of memory must not change a deterministic choice.
  const auto is_final = [&](const Status& status) {
    if (!status.ok()) failure = status;
    return status.ok() || (request.policy.deterministic &&
                           status.code() == StatusCode::kOutOfMemory);
  };
  // Copies, since another rewrite may meet the same problem.
  for (Queue queue : TiersOf(request)) {
    for (SettleHead(request, queue); !queue.empty();
         SettleHead(request, queue)) {
      const auto head = queue.extract(queue.begin());
      const auto& [stage, solver, config] = head.mapped();
      if (stage == Option::kEstimated) {
        auto built = planner_.Build(
            *solver, request, config,
            [this](const ConvRequest& inner) { return Choose(inner); });
        if (is_final(built.status())) return built;
        continue;
      }
      const auto candidates = solver->Candidates(request);
      if (!candidates.ok()) {
        if (is_final(candidates.status())) return failure;
        continue;
      }
      for (const Candidate& candidate : *candidates) {
        queue.insert({head.key() + candidate.extra_microseconds,
                      {Option::kEstimated, solver, candidate.config}});
      }
    }
  }
  return failure.ok() ? ExplainRefusal(request) : failure;
}

}  // namespace portafilter
