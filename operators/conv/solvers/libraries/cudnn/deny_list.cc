#include "operators/conv/solvers/libraries/cudnn/deny_list.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "operators/conv/solvers/libraries/cudnn/dimensions.h"

namespace portafilter {
namespace {

uint32_t ConditionsOf(const ConvProblem& problem, bool uses_tensor_cores) {
  using enum DeniedEngine::Condition;
  const ConvGeometry& g = problem.geometry;
  const auto any_over = [&](int64_t ConvAxis::*field, int64_t limit) {
    return std::ranges::any_of(
        g.axes, [&](const ConvAxis& axis) { return axis.*field > limit; });
  };
  uint32_t conditions = 0;
  for (const auto& [condition, holds] :
       {std::pair(kBare, !problem.has_epilogue()),
        {k16Bit, SizeOf(problem.type) == 2},
        {kStridedAndDilated,
         any_over(&ConvAxis::stride, 1) && any_over(&ConvAxis::dilation, 1)},
        {kUnequalPads, !HasEqualPads(g)},
        {kOver2To30Outputs, g.y_size() > int64_t{1} << 30},
        {kNoTensorCores, !uses_tensor_cores},
        {kFused, problem.has_epilogue()},
        {kRaggedFilters, g.filters * SizeOf(problem.type) % kMaxAlignment != 0},
        {kPadOver16, any_over(&ConvAxis::pad, 16)}}) {
    if (holds) conditions |= condition;
  }
  return conditions;
}

bool IsOff() {
  const char* value = std::getenv("PORTAFILTER_DENY_LIST");
  return value != nullptr && std::string_view(value) == "off";
}

}  // namespace

const DeniedEngine* FindDenial(const ConvRequest& request, int64_t engine,
                               bool uses_tensor_cores) {
  const uint32_t conditions = ConditionsOf(request.problem, uses_tensor_cores);
  for (const DeniedEngine& entry : DeniedEngines()) {
    if (entry.pass == CudnnPassOf(request.problem) &&
        (entry.engine == engine || entry.engine == DeniedEngine::kAnyEngine) &&
        (entry.conditions & ~conditions) == 0 &&
        entry.since <= request.cudnn_version &&
        request.cudnn_version < entry.until &&
        (entry.compute_capability == 0 ||
         entry.compute_capability == request.gpu.compute_capability) &&
        (entry.fault == DeniedEngine::Fault::kBeyondAnyCheck || !IsOff())) {
      return &entry;
    }
  }
  return nullptr;
}

Status CheckSafeToRank(const ConvRequest& request) {
  constexpr size_t kFirstSafeVersion = 91800;
  // Some phases of the stride then have no tap.
  const auto shares_a_factor = [](const ConvAxis& axis) {
    return std::gcd(axis.stride, axis.dilation) > 1;
  };
  if (request.cudnn_version < kFirstSafeVersion && request.problem.dgrad() &&
      std::ranges::any_of(request.problem.geometry.axes, shares_a_factor)) {
    return Unsupported(
        "before 9.18, cuDNN may divide by zero on a data gradient whose stride "
        "and dilation share a factor");
  }
  return OkStatus();
}

}  // namespace portafilter
