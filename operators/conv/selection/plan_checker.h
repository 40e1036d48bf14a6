// Lets no plan out that has failed its check, and checks those that are new.
#ifndef PORTAFILTER_OPERATORS_CONV_SELECTION_PLAN_CHECKER_H_
#define PORTAFILTER_OPERATORS_CONV_SELECTION_PLAN_CHECKER_H_

#include <atomic>
#include <functional>
#include <memory>

#include "core/status.h"
#include "operators/conv/selection/lab.h"
#include "operators/conv/selection/planner.h"
#include "operators/conv/selection/verdicts.h"

namespace portafilter {

struct CheckedPlan : ChosenPlan {
  // Whether a part has refused to run since, so that `choice` no longer says
  // what runs. Only a plan that is not checked can do that.
  bool is_outdated() const { return outdated != nullptr && *outdated; }

  // False if checks are off, or the check could not run. A forced algorithm is
  // checked even if it failed.
  bool checked = true;
  std::shared_ptr<std::atomic<bool>> outdated;
};

// Any thread may call it. It must outlive the plans that it gives.
class PlanChecker {
 public:
  // Builds a plan with that planner: by rule, or from a record.
  using Maker = std::function<StatusOr<ChosenPlan>(const ConvPlanner&,
                                                   const ConvRequest&)>;

  // If not `enabled` it runs no check, but still heeds the verdicts it has.
  PlanChecker(const ConvPlanner& planner, bool enabled)
      : planner_(planner), enabled_(enabled) {}

  // The whole plan is checked once. Only if it fails is it made again, with
  // each part checked as it is built. So the part at fault is the one that is
  // dropped, and the planner goes on to its next candidate.
  StatusOr<CheckedPlan> Make(ConvRequest request, const Maker& make,
                             ConvLab& lab);

  Verdicts& verdicts() { return verdicts_; }

 private:
  class Inspection;

  const ConvPlanner& planner_;
  const bool enabled_;
  Verdicts verdicts_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SELECTION_PLAN_CHECKER_H_
