#include "operators/conv/selection/selector.h"

#include <utility>

#include "core/log.h"

namespace portafilter {
namespace {

// Bounds the memory of a process that meets ever new shapes.
void MakeRoom(ConvSearch::Winners& winners) {
  if (std::ssize(winners) >= TuningFile::kMaxRecords) winners.clear();
}

}  // namespace

ConvSelector::ConvSelector(SolverList solvers, std::string tuning_file_path,
                           bool checks_plans, Revision revision)
    : planner_(std::move(solvers)),
      checker_(planner_, checks_plans),
      file_(std::move(tuning_file_path)),
      revision_(std::move(revision)) {}

Status ConvSelector::Normalize(ConvRequest& request) const {
  if (!request.policy.solver.empty()) {
    PF_RETURN_IF_ERROR(planner_.Find(request.policy.solver).status());
  }
  request.policy = request.policy.For(request.problem);
  return OkStatus();
}

// An older winner is still a good guess, but new kernels may now beat it.
std::optional<ConvChoice> ConvSelector::FindWinner(const std::string& key,
                                                   bool searches) {
  {
    const std::lock_guard lock(winners_mutex_);
    if (const auto found = winners_.find(key); found != winners_.end()) {
      return found->second;
    }
  }
  const std::optional<Winner> stored = file_.Find(key);
  if (!stored || (searches && stored->timed_on != revision_())) {
    return std::nullopt;
  }
  return stored->choice;
}

StatusOr<Selection> ConvSelector::ByRule(const ConvRequest& request,
                                         ConvLab& lab) {
  PF_ASSIGN_OR_RETURN(CheckedPlan checked,
                      checker_.Make(request, &ConvPlanner::ByRule, lab));
  return Selection{std::move(checked), "rule"};
}

// What won with no limit is the best within any limit that it fits.
std::optional<Selection> ConvSelector::RecallUnlimited(
    const ConvRequest& request, ConvLab& lab) {
  ConvRequest unlimited = request;
  unlimited.policy.workspace_limit = kNoLimit;
  const std::optional<ConvChoice> choice =
      FindWinner(KeyOf(unlimited), /*searches=*/false);
  if (!choice) return std::nullopt;
  auto checked = checker_.Make(
      request,
      [&](const ConvPlanner& planner, const ConvRequest& asked) {
        return planner.Replay(asked, *choice);
      },
      lab);
  if (!checked.ok()) return std::nullopt;
  return Selection{*std::move(checked), "record"};
}

std::optional<Selection> ConvSelector::Recall(const ConvRequest& request,
                                              const std::string& key,
                                              ConvLab& lab) {
  const std::optional<ConvChoice> choice =
      FindWinner(key, request.policy.search);
  if (!choice) return std::nullopt;
  bool builds = false;
  auto checked = checker_.Make(
      request,
      [&](const ConvPlanner& planner, const ConvRequest& asked) {
        StatusOr<ChosenPlan> replayed = planner.Replay(asked, *choice);
        builds = builds || replayed.ok();
        return replayed;
      },
      lab);
  if (checked.ok()) return Selection{*std::move(checked), "record"};
  // One that builds has failed its check, which has had its warning.
  if (!builds) {
    WarnOnce(StrCat("ignoring the stale tuning record ", *choice, " for ",
                    request.problem, ": ", checked.status()));
  }
  return std::nullopt;
}

StatusOr<Selection> ConvSelector::Search(const ConvRequest& request,
                                         const std::string& key, ConvLab& lab) {
  const std::lock_guard searching(search_mutex_);
  // Another thread may have searched while this one waited.
  if (auto known = Recall(request, key, lab)) return *std::move(known);

  MakeRoom(inner_winners_);
  ConvSearch search(planner_, lab, checker_.verdicts(), inner_winners_,
                    nullptr);
  PF_ASSIGN_OR_RETURN(ChosenPlan chosen, search.Run(request));
  // A search that could not run has left the choice to the rule.
  const std::optional<Status> verdict =
      checker_.verdicts().Find(request, chosen);
  if (!verdict || !verdict->ok()) return ByRule(request, lab);
  if (!search.ran_short_of_memory()) {
    file_.Store(key, {chosen.choice, revision_()});
    const std::lock_guard lock(winners_mutex_);
    MakeRoom(winners_);
    winners_[key] = chosen.choice;
  }
  return Selection{{std::move(chosen)}, "search"};
}

StatusOr<Selection> ConvSelector::Select(ConvRequest request, ConvLab& lab) {
  PF_RETURN_IF_ERROR(Normalize(request));
  if (!request.policy.deterministic) {
    const std::string key = KeyOf(request);
    if (auto known = Recall(request, key, lab)) return *std::move(known);
    if (request.policy.search) return Search(request, key, lab);
    if (auto known = RecallUnlimited(request, lab)) return *std::move(known);
  }
  return ByRule(request, lab);
}

StatusOr<ChosenPlan> ConvSelector::Explain(ConvRequest request, ConvLab& lab,
                                           const SearchObserver& observer) {
  PF_RETURN_IF_ERROR(Normalize(request));
  request.policy.search = true;
  const std::lock_guard searching(search_mutex_);
  ConvSearch::Winners none;
  return ConvSearch(planner_, lab, checker_.verdicts(), none, observer)
      .Run(request);
}

}  // namespace portafilter
