// Decides how to run a problem: forced, deterministic, tuned, or by rule.
#ifndef PORTAFILTER_OPERATORS_CONV_SELECTION_SELECTOR_H_
#define PORTAFILTER_OPERATORS_CONV_SELECTION_SELECTOR_H_

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "core/status.h"
#include "operators/conv/selection/lab.h"
#include "operators/conv/selection/plan_checker.h"
#include "operators/conv/selection/planner.h"
#include "operators/conv/selection/search.h"
#include "operators/conv/selection/tuning_file.h"

namespace portafilter {

struct Selection : CheckedPlan {
  // "rule", "record" (an earlier search's winner) or "search".
  std::string_view source;
};

// One serves a whole process; any thread may call it. It must outlive the plans
// that it builds.
class ConvSelector {
 public:
  // Names the code whose times a search compares. It may load libraries, so it
  // is called only under a policy that searches.
  using Revision = std::function<std::string()>;

  ConvSelector(
      SolverList solvers, std::string tuning_file_path,
      bool checks_plans = true,
      Revision revision = [] { return std::string(); });

  // `lab` is used to check a plan that has no verdict yet, and for a search.
  StatusOr<Selection> Select(ConvRequest request, ConvLab& lab);

  // Searches afresh, and neither reads nor keeps any winner.
  StatusOr<ChosenPlan> Explain(ConvRequest request, ConvLab& lab,
                               const SearchObserver& observer);

  const ConvPlanner& planner() const { return planner_; }

 private:
  Status Normalize(ConvRequest& request) const;
  std::optional<ConvChoice> FindWinner(const std::string& key, bool searches);
  StatusOr<Selection> ByRule(const ConvRequest& request, ConvLab& lab);
  std::optional<Selection> Recall(const ConvRequest& request,
                                  const std::string& key, ConvLab& lab);
  std::optional<Selection> RecallUnlimited(const ConvRequest& request,
                                           ConvLab& lab);
  StatusOr<Selection> Search(const ConvRequest& request, const std::string& key,
                             ConvLab& lab);

  const ConvPlanner planner_;
  PlanChecker checker_;
  TuningFile file_;
  const Revision revision_;

  std::mutex winners_mutex_;
  ConvSearch::Winners winners_;

  // Two searches at once would spoil each other's timings.
  std::mutex search_mutex_;
  ConvSearch::Winners inner_winners_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SELECTION_SELECTOR_H_
