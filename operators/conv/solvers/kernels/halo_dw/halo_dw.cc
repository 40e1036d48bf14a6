#include "operators/conv/solvers/kernels/halo_dw/halo_dw.h"

#include <algorithm>
#include <cstdlib>

#include "operators/conv/solvers/kernels/halo_dw/plan.h"

namespace portafilter {
namespace halo_dw {
namespace {

constexpr size_t kMostCandidates = 6;

Status CheckGeometry(const ConvGeometry& g) {
  constexpr int64_t kMost = int64_t{1} << 28;
  int64_t largest =
      std::max({g.w_size(), g.batch * g.x_positions(), g.y_positions()});
  for (const ConvAxis& axis : g.axes) {
    if (axis.stride != 1) return Unsupported("it takes no stride");
    largest = std::max({largest, std::abs(axis.pad), axis.reach()});
  }
  if (g.width().kernel == 1) return Unsupported("a filter row has one tap");
  return largest > kMost ? Unsupported("it has over 2^28 positions or weights")
                         : OkStatus();
}

class Solver final : public ConvSolver {
 public:
  Solver() : ConvSolver("halo_dw", Role::kKernel, feature::kNone) {}

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    const std::vector<Tiling> tilings = RankTilings(request);
    if (tilings.empty()) return std::nullopt;
    return Work{.kernel = "halo_dw",
                .bytes = LeastBytes(request.problem),
                .clocks = tilings.front().clocks * request.gpu.multiprocessors,
                .launches = 2};
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    std::vector<Candidate> candidates;
    for (const Tiling& tiling : RankTilings(request)) {
      if (candidates.size() == kMostCandidates) break;
      candidates.push_back({tiling.Name()});
    }
    if (candidates.empty()) return Unsupported("no tile fits in shared memory");
    return candidates;
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& config,
                           InnerPlanner& /*inner*/) const override {
    for (const Tiling& tiling : RankTilings(request)) {
      if (tiling.Name() == config) return MakePlan(request.problem, tiling);
    }
    return Unsupported("it has no tiling '", config, "' for this problem");
  }

 private:
  Status CheckClass(const ConvRequest& request) const override {
    constexpr int kVectorChannels = 8;
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    if (!problem.wgrad || problem.pass_count() > 1 || g.empty() ||
        problem.order != Order::kNhwc || SizeOf(problem.type) != 2 ||
        g.groups != 1) {
      return Unsupported("it takes only an NHWC dW in 16 bits with one group");
    }
    if (request.gpu.compute_capability != 90 || !request.policy.tensor_cores) {
      return Unsupported("it needs the tensor cores of compute capability 9.0");
    }
    if (g.channels % kVectorChannels != 0 || g.filters % kVectorChannels != 0 ||
        problem.alignment != kMaxAlignment) {
      return Unsupported("the channels are not whole, aligned vectors");
    }
    PF_RETURN_IF_ERROR(CheckGeometry(g));
    return CheckBuilt();
  }
};

}  // namespace
}  // namespace halo_dw

const ConvSolver& HaloDwSolver() {
  static const auto* const solver = new halo_dw::Solver;
  return *solver;
}

}  // namespace portafilter
