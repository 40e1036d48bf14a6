#include "operators/conv/solvers/rewrites/split_passes.h"

#include <algorithm>
#include <utility>

#include "core/cuda/recording.h"
#include "core/host_device.h"

namespace portafilter {
namespace {

ConvPlan InTurn(const ConvPlan& first, const ConvPlan& second) {
  return {std::max(first.workspace_bytes, second.workspace_bytes),
          [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
            PF_RETURN_IF_ERROR(first.run(buffers, launch));
            return second.run(buffers, launch);
          }};
}

// In a CUDA graph, each pass then fills the multiprocessors that the other
// leaves idle as it starts and ends.
ConvPlan SideBySide(const ConvPlan& first, const ConvPlan& second) {
  const size_t start = RoundUp(first.workspace_bytes, kWorkspaceAlignment);
  return {start + second.workspace_bytes,
          [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
            const auto one = [&] { return first.run(buffers, launch); };
            const auto other = [&] {
              return second.run(buffers, launch.After(start));
            };
            if (launch.is_captured) {
              return RecordBranches(launch.stream, one, other);
            }
            PF_RETURN_IF_ERROR(one());
            return other();
          }};
}

ConvPlan Join(const ConvPlan& first, const ConvPlan& second,
              const ConvPolicy& policy) {
  constexpr size_t kMostExtraBytes = size_t{16} << 20;
  ConvPlan in_turn = InTurn(first, second);
  // Beside another kernel, cuDNN's clusters were measured a fifth slower.
  if (first.calls_library || second.calls_library) return in_turn;
  ConvPlan side_by_side = SideBySide(first, second);
  const size_t most_bytes = std::min(policy.effective_limit(),
                                     in_turn.workspace_bytes + kMostExtraBytes);
  return side_by_side.workspace_bytes <= most_bytes ? side_by_side : in_turn;
}

class SplitPasses final : public SingleCandidateSolver {
 public:
  SplitPasses()
      : SingleCandidateSolver("split", Role::kAdapter,
                              feature::kPlain | feature::kGradientFusions) {}

  Status CheckClass(const ConvRequest& request) const override {
    return request.problem.pass_count() > 1 ? OkStatus()
                                            : Unsupported("there is one pass");
  }

  std::optional<Work> WorkOf(const ConvRequest& /*request*/,
                             const std::string& /*config*/) const override {
    return Work{.launches = 0};
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& /*config*/,
                           InnerPlanner& inner) const override {
    // The parameters' gradients stay together at first, since some kernels
    // yield both at once. That problem may then be split again.
    const ConvProblem& problem = request.problem;
    const auto [one, other] =
        problem.has_data_pass()
            ? std::pair(problem.OnlyDataPass(), problem.WithoutDataPass())
            : std::pair(problem.OnlyFilterGradient(),
                        problem.OnlyBiasGradient());
    PF_ASSIGN_OR_RETURN(const ConvPlan first, inner.Plan(one, 0));
    PF_ASSIGN_OR_RETURN(const ConvPlan second, inner.Plan(other, 0));
    return Join(first, second, request.policy);
  }
};

}  // namespace

const ConvSolver& SplitPassesSolver() {
  static const auto* const solver = new SplitPasses;
  return *solver;
}

}  // namespace portafilter
