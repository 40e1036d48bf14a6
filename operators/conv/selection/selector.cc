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

ConvSelector::ConvSelector(SolverList solvers, std::string tuning_file_path)
    : planner_(std::move(solvers)), file_(std::move(tuning_file_path)) {}

Status ConvSelector::Normalize(ConvRequest& request) const {
  if (!request.policy.solver.empty()) {
    PF_RETURN_IF_ERROR(planner_.Find(request.policy.solver).status());
  }
  request.policy = request.policy.For(request.problem);
  return OkStatus();
}

std::optional<ConvChoice> ConvSelector::FindWinner(const std::string& key) {
  {
    const std::lock_guard lock(winners_mutex_);
    if (const auto found = winners_.find(key); found != winners_.end()) {
      return found->second;
    }
  }
  return file_.Find(key);
}

// What won with no limit is the best within any limit that it fits.
std::optional<Selection> ConvSelector::RecallUnlimited(
    const ConvRequest& request) {
  ConvRequest unlimited = request;
  unlimited.policy.workspace_limit = kNoLimit;
  const std::optional<ConvChoice> choice = FindWinner(KeyOf(unlimited));
  if (!choice) return std::nullopt;
  StatusOr<ChosenPlan> replayed = planner_.Replay(request, *choice);
  if (!replayed.ok()) return std::nullopt;
  return Selection{*std::move(replayed), "record"};
}

std::optional<Selection> ConvSelector::Recall(const ConvRequest& request,
                                              const std::string& key) {
  const std::optional<ConvChoice> choice = FindWinner(key);
  if (!choice) return std::nullopt;
  StatusOr<ChosenPlan> replayed = planner_.Replay(request, *choice);
  if (replayed.ok()) return Selection{*std::move(replayed), "record"};
  WarnOnce(StrCat("ignoring the stale tuning record ", *choice, " for ",
                  request.problem, ": ", replayed.status()));
  return std::nullopt;
}

StatusOr<Selection> ConvSelector::Search(const ConvRequest& request,
                                         const std::string& key, ConvLab& lab) {
  const std::lock_guard searching(search_mutex_);
  // Another thread may have searched while this one waited.
  if (auto known = Recall(request, key)) return *std::move(known);

  MakeRoom(inner_winners_);
  ConvSearch search(planner_, lab, inner_winners_, nullptr);
  PF_ASSIGN_OR_RETURN(ChosenPlan chosen, search.Run(request));
  if (!search.ran_short_of_memory()) {
    file_.Store(key, chosen.choice);
    const std::lock_guard lock(winners_mutex_);
    MakeRoom(winners_);
    winners_[key] = chosen.choice;
  }
  return Selection{std::move(chosen), "search"};
}

StatusOr<Selection> ConvSelector::Select(ConvRequest request, ConvLab& lab) {
  PF_RETURN_IF_ERROR(Normalize(request));
  if (!request.policy.deterministic) {
    const std::string key = KeyOf(request);
    if (auto known = Recall(request, key)) return *std::move(known);
    if (request.policy.search) return Search(request, key, lab);
    if (auto known = RecallUnlimited(request)) return *std::move(known);
  }
  PF_ASSIGN_OR_RETURN(ChosenPlan chosen, planner_.ByRule(request));
  return Selection{std::move(chosen), "rule"};
}

StatusOr<ChosenPlan> ConvSelector::Explain(ConvRequest request, ConvLab& lab,
                                           const SearchObserver& observer) {
  PF_RETURN_IF_ERROR(Normalize(request));
  request.policy.search = true;
  const std::lock_guard searching(search_mutex_);
  ConvSearch::Winners none;
  return ConvSearch(planner_, lab, none, observer).Run(request);
}

}  // namespace portafilter
