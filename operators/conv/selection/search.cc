#include "operators/conv/selection/search.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "glog/logging.h"
#include "operators/conv/floor.h"

namespace portafilter {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
// Left over at the end of the budget, for the candidate that is under way.
constexpr double kShareOfBudgetToUse = 0.75;
// An inner search leaves its rivals the rest of the time.
constexpr double kShareOfTimeForInner = 0.55;
constexpr double kSecondsToCompile = 0.6;
// Compiling takes most of a search's time, and so needs the best to be this far
// from the floor: the first if its own solver leads, and else the second.
constexpr double kWorthCompiling = 2;
constexpr double kWorthCompilingFromBehind = 5;
constexpr double kLaunchMicroseconds = 10;
constexpr double kSecondsToList = 0.05;
// Even with no time left, this many candidates are timed, and one of each
// solver.
constexpr size_t kLeastTimed = 3;

// A solver is given up if it is that far behind after that many candidates.
struct Patience {
  int tries;
  double ratio;
};
constexpr double kHopelessRatio = 2.5;
constexpr Patience kPatience[] = {{2, kHopelessRatio}, {4, 1.6}, {8, 1.3}};
// A long list may start with many of one poor kind, and gets twice the tries.
constexpr size_t kLongList = 12;
// It is also given up after its very first, if that is this far behind and
// costly to try again.
constexpr double kOutclassedRatio = 8;
constexpr double kCostlyMicroseconds = 2000;
// Or once so many in a row have failed to gain that much on its own best.
constexpr int kMostFruitless = 16;
constexpr double kGain = 0.98;

// A candidate whose first run is this near the best gets more runs.
constexpr double kPromisingRatio = 1.15;
// Candidates this near the best are timed again, side by side, and keep the
// better time. Under load, a kernel takes a third longer now and then.
constexpr double kCloseRatio = 1.4;
constexpr size_t kMaxFinalists = 5;
// So many, even with no time left.
constexpr size_t kLeastFinalists = 3;

// Enough runs to fill about a millisecond.
int RunsFor(double microseconds) {
  return static_cast<int>(std::clamp(1000 / (microseconds + 1), 3.0, 9.0));
}

// About one of that many parts of the problem, in the same tensors.
ConvProblem SliceOf(ConvProblem problem, int64_t parts) {
  ConvGeometry& g = problem.geometry;
  const auto cut = [&](int64_t size, int64_t least) {
    const int64_t kept = std::min(size, std::max(least, size / parts));
    parts = std::max<int64_t>(1, parts * kept / size);
    return kept;
  };
  g.batch = cut(g.batch, 1);
  for (ConvAxis& axis : g.axes) {
    // The pads stay as they are, so X must keep some positions.
    const int64_t spare = (axis.in - 1) / axis.stride;
    const int64_t out = cut(axis.out, std::max<int64_t>(1, axis.out - spare));
    axis.in -= (axis.out - out) * axis.stride;
    axis.out = out;
  }
  return problem;
}

}  // namespace

// The candidates of one problem, against each other.
class ConvSearch::Contest {
 public:
  Contest(ConvSearch& search, const ConvRequest& request, ConvTrial& trial,
          double deadline)
      : search_(search),
        request_(request),
        trial_(trial),
        deadline_(deadline) {}

  // Solvers take turns, so that running out of time starves none of them.
  void Enter(const SolverList& solvers) {
    std::vector<Entrant> entrants;
    size_t rounds = 0;
    for (const ConvSolver* solver : solvers) {
      // The first listing loads libraries, which is no part of any search.
      const double before = search_.lab_.Seconds();
      auto candidates = solver->Candidates(request_);
      search_.excused_seconds_ +=
          std::max(0.0, search_.lab_.Seconds() - before - kSecondsToList);
      if (!candidates.ok()) {
        Report({{std::string(solver->name())}, candidates.status()});
        continue;
      }
      rounds = std::max(rounds, candidates->size());
      entrants.push_back({solver, *std::move(candidates)});
    }
    // Rewrites are costly to search, and a good rival lets us skip them. So one
    // that could not halve the best waits for all the kernels.
    std::ranges::stable_partition(entrants, [](const Entrant& entrant) {
      return !IsRewrite(*entrant.solver);
    });
    std::vector<std::pair<Entrant*, const Candidate*>> waiting;
    for (size_t round = 0; round < rounds; ++round) {
      for (Entrant& entrant : entrants) {
        if (round >= entrant.candidates.size()) continue;
        const Candidate& candidate = entrant.candidates[round];
        if (entrant.solver->has_inner_problems() &&
            2 * LeastMicroseconds(candidate) > best_) {
          waiting.emplace_back(&entrant, &candidate);
        } else {
          Try(entrant, candidate);
        }
      }
    }
    for (const auto& [entrant, candidate] : waiting) Try(*entrant, *candidate);
  }

  bool has_winner() const { return !finishers_.empty(); }
  const Status& last_failure() const { return last_failure_; }

  ChosenPlan TakeWinner() {
    Rank();
    size_t close = 1;
    while (close < std::min(finishers_.size(), kMaxFinalists) &&
           finishers_[close].microseconds < kCloseRatio * best_) {
      ++close;
    }
    finishers_.resize(close);
    for (size_t i = 0; i < close && close > 1; ++i) {
      if (i >= kLeastFinalists && SecondsLeft() < 0) break;
      Finisher& finalist = finishers_[i];
      const auto again =
          trial_.Microseconds(finalist.chosen.plan, RunsFor(best_));
      if (again.ok()) {
        finalist.microseconds = std::min(finalist.microseconds, *again);
      }
    }
    Rank();
    // The one that led before has been verified.
    return std::move(std::ranges::find_if(finishers_, [&](Finisher& finalist) {
                       return finalist.verified || Verify(finalist.chosen).ok();
                     })->chosen);
  }

  void Report(const Verdict& verdict) {
    if (verdict.passed_over.code() == StatusCode::kOutOfMemory) {
      search_.ran_short_of_memory_ = true;
    }
    if (verdict.passed_over.ok()) {
      VLOG(1) << "search: " << request_.problem << " | " << verdict.choice
              << " time=" << verdict.microseconds
              << "us workspace=" << verdict.workspace_bytes;
    } else {
      VLOG(2) << "search: " << request_.problem << " | " << verdict.choice
              << " passed over: " << verdict.passed_over;
    }
    if (search_.observer_) search_.observer_(request_, verdict);
  }

 private:
  struct Entrant {
    const ConvSolver* solver;
    std::vector<Candidate> candidates;
    int timed = 0;
    int fruitless = 0;
    double best = kNever;
  };

  struct Finisher {
    ChosenPlan chosen;
    double microseconds = 0;
    bool verified = false;
  };

  double SecondsLeft() const { return deadline_ - search_.Now(); }

  double LeastMicroseconds(const Candidate& candidate) const {
    return candidate.least_microseconds / SpeedOverFloor(request_.gpu);
  }

  bool IsFarBehind(const Entrant& entrant) const {
    const int factor = entrant.candidates.size() > kLongList ? 2 : 1;
    return std::ranges::any_of(kPatience,
                               [&](Patience patience) {
                                 return entrant.timed >=
                                            factor * patience.tries &&
                                        entrant.best > patience.ratio * best_;
                               }) ||
           (entrant.timed > 0 &&
            entrant.best >
                std::max(kOutclassedRatio * best_, kCostlyMicroseconds));
  }

  void Rank() {
    std::stable_sort(finishers_.begin(), finishers_.end(),
                     [](const Finisher& a, const Finisher& b) {
                       return a.microseconds < b.microseconds;
                     });
  }

  Status CheckWorthTrying(const Entrant& entrant, const Candidate& candidate) {
    // A pass with an epilogue can always be had without compiling.
    if (!has_winner() &&
        !(candidate.compiles && request_.problem.has_epilogue() &&
          request_.policy.solver.empty())) {
      return OkStatus();
    }
    const bool owed = entrant.timed == 0 || finishers_.size() < kLeastTimed;
    if (candidate.compiles ? SecondsLeft() < kSecondsToCompile
                           : SecondsLeft() < 0 && !owed) {
      return Unsupported("the search is out of time");
    }
    const double worth =
        entrant.best == best_ ? kWorthCompiling : kWorthCompilingFromBehind;
    if (candidate.compiles &&
        best_ <
            worth * FloorMicroseconds(request_.problem) + kLaunchMicroseconds) {
      return Unsupported("the best is too near the floor to compile a rival");
    }
    if (LeastMicroseconds(candidate) > best_) {
      return Unsupported(
          "its arithmetic or memory traffic alone takes longer than the best");
    }
    if (IsFarBehind(entrant)) {
      return Unsupported("this solver's likeliest candidates were far slower");
    }
    if (entrant.fruitless >= kMostFruitless) {
      return Unsupported("this solver's candidates have stopped gaining");
    }
    return OkStatus();
  }

  Status CheckSliceIsFast(const ConvSolver& solver, const Candidate& candidate,
                          int64_t parts) {
    ConvRequest sliced = request_;
    sliced.problem = SliceOf(request_.problem, parts);
    if (!solver.CheckApplicable(sliced).ok()) return OkStatus();
    const auto built =
        search_.planner_.Build(solver, sliced, candidate.config, nullptr);
    if (!built.ok()) return OkStatus();
    PF_ASSIGN_OR_RETURN(const double time, trial_.Microseconds(built->plan, 1));
    if (time < kHopelessRatio * best_) return OkStatus();
    return Unsupported("a slice of the problem takes longer than the best");
  }

  // Where even a solver's best plan is slow, others may run for minutes. Slices
  // of the problem expose them at a fraction of that.
  Status CheckSlicesAreFast(const Entrant& entrant,
                            const Candidate& candidate) {
    constexpr double kSlowMicroseconds = 500;
    constexpr double kFarFromFloor = 4;
    const double pace = entrant.timed > 0 ? entrant.best : best_;
    if (!has_winner() || candidate.compiles ||
        entrant.solver->role() != ConvSolver::Role::kKernel ||
        pace < std::max(kSlowMicroseconds,
                        kFarFromFloor * FloorMicroseconds(request_.problem))) {
      return OkStatus();
    }
    PF_RETURN_IF_ERROR(CheckSliceIsFast(*entrant.solver, candidate, 256));
    return CheckSliceIsFast(*entrant.solver, candidate, 16);
  }

  Status Verify(const ChosenPlan& chosen) {
    const Status verdict = search_.verdicts_.Remember(
        request_, chosen, trial_.Verify(chosen.plan));
    has_inputs_ = verdict.ok();
    if (verdict.code() != StatusCode::kInternal) return verdict;
    // It runs as asked, and the selector warns of it.
    if (request_.policy.forces_algorithm()) return OkStatus();
    WarnOfDropped(request_, chosen.choice, verdict);
    return verdict;
  }

  Status Measure(const Entrant& entrant, const Candidate& candidate,
                 Verdict& verdict) {
    const ConvSolver& solver = *entrant.solver;
    PF_RETURN_IF_ERROR(CheckSlicesAreFast(entrant, candidate));
    PF_ASSIGN_OR_RETURN(
        ChosenPlan chosen,
        search_.planner_.Build(
            solver, request_, candidate.config, [&](const ConvRequest& inner) {
              return search_.DecideInner(inner,
                                         kShareOfTimeForInner * SecondsLeft());
            }));
    verdict.choice = chosen.choice;
    verdict.workspace_bytes = chosen.plan.workspace_bytes;

    // A check takes longer than a timing, so only a new leader gets one.
    bool verified = !has_inputs_;
    if (verified) PF_RETURN_IF_ERROR(Verify(chosen));
    PF_ASSIGN_OR_RETURN(double time, trial_.Microseconds(chosen.plan, 1));
    if (time < kPromisingRatio * best_) {
      PF_ASSIGN_OR_RETURN(time,
                          trial_.Microseconds(chosen.plan, RunsFor(time)));
    }
    if (time < best_ && !std::exchange(verified, true)) {
      PF_RETURN_IF_ERROR(Verify(chosen));
    }
    verdict.microseconds = time;
    best_ = std::min(best_, time);
    finishers_.push_back({std::move(chosen), time, verified});
    return OkStatus();
  }

  void Try(Entrant& entrant, const Candidate& candidate) {
    Verdict verdict = {{std::string(entrant.solver->name()), candidate.config},
                       CheckWorthTrying(entrant, candidate)};
    if (verdict.passed_over.ok()) {
      verdict.passed_over = Measure(entrant, candidate, verdict);
    }
    if (verdict.passed_over.ok()) {
      ++entrant.timed;
      ++entrant.fruitless;
      if (verdict.microseconds < kGain * entrant.best) entrant.fruitless = 0;
      entrant.best = std::min(entrant.best, verdict.microseconds);
    } else {
      last_failure_ = verdict.passed_over;
    }
    Report(verdict);
  }

  ConvSearch& search_;
  const ConvRequest& request_;
  ConvTrial& trial_;
  double deadline_;
  double best_ = kNever;
  bool has_inputs_ = false;  // A check that passes leaves them in the trial.
  std::vector<Finisher> finishers_;
  Status last_failure_;
};

double SearchBudgetSeconds(const ConvProblem& problem) {
  const double most = problem.has_data_pass() && problem.wgrad ? 4 : 2;
  return std::min(most, 0.15 + 0.1 * FloorMicroseconds(problem));
}

std::string KeyOf(const ConvRequest& request) {
  // Packing is a small part of most plans, so one winner serves both.
  ConvProblem problem = request.problem;
  problem.constant_filter = false;
  return StrCat(problem, " | ", ToString(request.policy), " | ",
                request.gpu.name, " sm_", request.gpu.compute_capability, " x",
                request.gpu.multiprocessors, " | cuDNN ",
                FormatCudnnVersion(request.cudnn_version));
}

ConvSearch::ConvSearch(const ConvPlanner& planner, ConvLab& lab,
                       Verdicts& verdicts, Winners& winners,
                       SearchObserver observer)
    : planner_(planner),
      lab_(lab),
      verdicts_(verdicts),
      winners_(winners),
      observer_(std::move(observer)) {}

StatusOr<ChosenPlan> ConvSearch::Run(const ConvRequest& request) {
  return Decide(request,
                kShareOfBudgetToUse * SearchBudgetSeconds(request.problem));
}

StatusOr<ChosenPlan> ConvSearch::Decide(const ConvRequest& request,
                                        double seconds) {
  const double deadline = Now() + seconds;
  const std::vector<SolverList> tiers = planner_.Tiers(request);
  // The rule words the reason why there is no solver.
  if (tiers.empty()) return planner_.ByRule(request);
  auto trial = lab_.Prepare(request);
  // There is no room for its tensors, or its own kernels cannot load.
  if (trial.status().code() == StatusCode::kOutOfMemory ||
      trial.status().code() == StatusCode::kUnsupported) {
    ran_short_of_memory_ = true;
    VLOG(1) << "search: " << request.problem << " | by rule, since "
            << trial.status();
    return planner_.ByRule(request);
  }
  if (!trial.ok()) return trial.status();

  Contest contest(*this, request, **trial, deadline);
  for (const ConvSolver* solver : planner_.solvers()) {
    const Status eligible = ConvPlanner::CheckEligible(*solver, request);
    if (!eligible.ok())
      contest.Report({{std::string(solver->name())}, eligible});
  }
  for (const SolverList& tier : tiers) {
    contest.Enter(tier);
    if (contest.has_winner()) return contest.TakeWinner();
  }
  if (contest.last_failure().ok()) return Unsupported("it has no candidate");
  return contest.last_failure();
}

StatusOr<ChosenPlan> ConvSearch::DecideInner(const ConvRequest& request,
                                             double seconds) {
  const std::string key = KeyOf(request);
  if (const auto found = winners_.find(key); found != winners_.end()) {
    auto replayed = planner_.Replay(request, found->second);
    if (replayed.ok()) return replayed;
  }
  PF_ASSIGN_OR_RETURN(ChosenPlan chosen, Decide(request, seconds));
  if (!ran_short_of_memory_) winners_[key] = chosen.choice;
  return chosen;
}

}  // namespace portafilter
