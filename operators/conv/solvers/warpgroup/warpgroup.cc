#include "operators/conv/solvers/warpgroup/warpgroup.h"

#include <algorithm>
#include <utility>

#include "operators/conv/solvers/warpgroup/passes.h"

namespace portafilter {
namespace {

constexpr int64_t kLeastChannels = 16;
constexpr size_t kMostPlans = 6;

class Warpgroup final : public TiledSolver {
 public:
  Warpgroup() : TiledSolver("warpgroup") {}

 private:
  StatusOr<std::vector<NamedPlan>> ListPlans(
      const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    if (request.gpu.compute_capability != 90) {
      return Unsupported("it needs compute capability 9.0");
    }
    if (problem.has_data_pass() ? problem.pass_count() > 1 : !problem.wgrad) {
      return Unsupported("it computes either a data pass or dW");
    }
    if (std::min(g.group_channels(), g.group_filters()) < kLeastChannels) {
      return Unsupported("a group has under ", kLeastChannels, " channels");
    }
    if (std::max(g.w_size(),
                 g.batch * std::max(g.x_positions(), g.y_positions())) >
        int64_t{1} << 29) {
      return Unsupported("it has over 2^29 positions or weights");
    }
    PF_ASSIGN_OR_RETURN(auto tilings, problem.wgrad
                                          ? warpgroup::FilterTilings(request)
                                          : warpgroup::DataTilings(request));
    std::ranges::stable_sort(tilings, {}, &warpgroup::Tiling::clocks);
    tilings.resize(std::min(tilings.size(), kMostPlans));
    std::vector<NamedPlan> plans;
    plans.reserve(tilings.size());
    for (auto& tiling : tilings) plans.push_back(std::move(tiling.named));
    return plans;
  }

  bool IsPreferred(const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    return problem.order == Order::kNchw && problem.geometry.taps() > 1;
  }
};

}  // namespace

const ConvSolver& WarpgroupSolver() {
  static const auto* const solver = new Warpgroup;
  return *solver;
}

}  // namespace portafilter
