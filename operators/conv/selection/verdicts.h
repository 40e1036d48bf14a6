// Remembers which plans have proved right, and which have not.
#ifndef PORTAFILTER_OPERATORS_CONV_SELECTION_VERDICTS_H_
#define PORTAFILTER_OPERATORS_CONV_SELECTION_VERDICTS_H_

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "core/status.h"
#include "operators/conv/selection/choice.h"

namespace portafilter {

// Whether an error of ConvTrial::Verify is the plan's fault.
inline bool Condemns(const Status& verdict) {
  return verdict.code() == StatusCode::kInternal ||
         verdict.code() == StatusCode::kUnsupported;
}

// Says once that the plan will not be used, and why.
void WarnOfDropped(const ConvRequest& request, const ConvChoice& choice,
                   const Status& verdict);

// Any thread may call it.
class Verdicts {
 public:
  std::optional<Status> Find(const ConvRequest& request,
                             const ChosenPlan& chosen) const;

  // Keeps a verdict that is OK or condemns. Returns the one that stands: a plan
  // that has failed once stays failed.
  Status Remember(const ConvRequest& request, const ChosenPlan& chosen,
                  const Status& verdict);

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Status> verdicts_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SELECTION_VERDICTS_H_
