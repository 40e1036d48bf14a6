#include "operators/conv/selection/verdicts.h"

#include "core/log.h"

namespace portafilter {
namespace {

// Bounds the memory of a process that meets ever new shapes.
constexpr size_t kMostVerdicts = 10'000;

// The limit acts on a plan only through its workspace, and `solver` and the
// nesting only through the choice.
std::string NameOf(const ConvRequest& request, const ChosenPlan& chosen) {
  const ConvPolicy arithmetic = {
      .tensor_cores = request.policy.tensor_cores,
      .float16_compute = request.policy.float16_compute,
      .workspace_limit = chosen.plan.workspace_bytes};
  return StrCat(request.problem, "|", chosen.choice, "|", ToString(arithmetic),
                "|", request.gpu.name, "|", request.gpu.multiprocessors);
}

}  // namespace

void WarnOfDropped(const ConvRequest& request, const ConvChoice& choice,
                   const Status& verdict) {
  WarnOnce(StrCat("dropped ", choice, " for ", request.problem,
                  ", since it failed its check: ", verdict));
}

std::optional<Status> Verdicts::Find(const ConvRequest& request,
                                     const ChosenPlan& chosen) const {
  const std::string name = NameOf(request, chosen);
  const std::lock_guard lock(mutex_);
  const auto found = verdicts_.find(name);
  if (found == verdicts_.end()) return std::nullopt;
  return found->second;
}

Status Verdicts::Remember(const ConvRequest& request, const ChosenPlan& chosen,
                          const Status& verdict) {
  if (!verdict.ok() && !Condemns(verdict)) return verdict;
  const std::string name = NameOf(request, chosen);
  const std::lock_guard lock(mutex_);
  if (verdicts_.size() >= kMostVerdicts) verdicts_.clear();
  Status& standing = verdicts_[name];
  if (standing.ok()) standing = verdict;
  return standing;
}

}  // namespace portafilter
