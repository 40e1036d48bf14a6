#include "operators/conv/solvers/kernels/warpgroup/warpgroup.h"

#include <algorithm>
#include <utility>

#include "operators/conv/solvers/kernels/warpgroup/passes.h"

namespace portafilter {
namespace {

constexpr int64_t kLeastChannels = 16;
constexpr size_t kMostPlans = 6;

// The fastest first.
StatusOr<std::vector<warpgroup::Tiling>> RankTilings(
    const ConvRequest& request) {
  const ConvProblem& problem = request.problem;
  const ConvGeometry& g = problem.geometry;
  if (request.gpu.compute_capability != 90) {
    return Unsupported("it needs compute capability 9.0");
  }
  if (std::min(g.group_channels(), g.group_filters()) < kLeastChannels) {
    return Unsupported("a group has under ", kLeastChannels, " channels");
  }
  if (std::max(g.w_size(),
               g.batch * std::max(g.x_positions(), g.y_positions())) >
      int64_t{1} << 29) {
    return Unsupported("it has over 2^29 positions or weights");
  }
  // Tiles overhang, and a sample is indexed by an int.
  constexpr int64_t kOverhang = 256;
  if (std::max((g.channels + kOverhang) * g.x_positions(),
               (g.filters + kOverhang) * g.y_positions()) > INT32_MAX) {
    return Unsupported("a sample is too large");
  }
  PF_ASSIGN_OR_RETURN(auto tilings, problem.wgrad
                                        ? warpgroup::FilterTilings(request)
                                        : warpgroup::DataTilings(request));
  std::ranges::stable_sort(tilings, {}, &warpgroup::Tiling::clocks);
  tilings.resize(std::min(tilings.size(), kMostPlans));
  return tilings;
}

class Warpgroup final : public TiledSolver {
 public:
  Warpgroup()
      : TiledSolver("warpgroup",
                    feature::kBias | feature::kResidual | feature::kRelu) {}

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    const ConvProblem& problem = request.problem;
    const auto tilings = RankTilings(request);
    if (!tilings.ok() || tilings->empty()) return std::nullopt;
    // Channels-last volumes take up to twice the clocks that a tiling counts.
    const char* kind = problem.order == Order::kNchw  ? "_nchw"
                       : problem.geometry.rank() == 3 ? "_volume"
                                                      : "";
    return Work{
        .kernel = StrCat("warpgroup", PassSuffix(problem), kind),
        .bytes = LeastBytes(problem),
        .clocks = tilings->front().clocks * request.gpu.multiprocessors};
  }

 private:
  StatusOr<std::vector<NamedPlan>> ListPlans(
      const ConvRequest& request) const override {
    PF_ASSIGN_OR_RETURN(auto tilings, RankTilings(request));
    std::vector<NamedPlan> plans;
    plans.reserve(tilings.size());
    for (auto& tiling : tilings) plans.push_back(std::move(tiling.named));
    return plans;
  }
};

}  // namespace

const ConvSolver& WarpgroupSolver() {
  static const auto* const solver = new Warpgroup;
  return *solver;
}

}  // namespace portafilter
