#include "operators/conv/solvers/warpgroup/warpgroup.h"

#include <algorithm>
#include <utility>

#include "operators/conv/floor.h"
#include "operators/conv/solvers/warpgroup/passes.h"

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

// An estimate for cuDNN's engines, with the copies and the epilogue around
// them. The factors are fitted to an H100.
double LibraryMicroseconds(const ConvRequest& request) {
  const ConvProblem& problem = request.problem;
  constexpr double kLaunch = 4;
  const ConvGeometry& g = problem.geometry;
  const auto to_move = [&](double values) {
    return kLaunch +
           1.1 * MicrosecondsToMove(values *
                                    static_cast<double>(SizeOf(problem.type)));
  };
  double time = 1.2 * FloorMicroseconds(problem.WithoutEpilogue());
  if (g.taps() > 1) {
    const int64_t columns =
        problem.dgrad() ? g.group_channels() : g.group_filters();
    if (columns < 96) time *= 1.7;
    if (g.groups > 1) time *= 1.5;
    if (problem.wgrad && problem.type == DataType::kFloat32) time *= 1.8;
  }
  const auto x = static_cast<double>(g.x_size());
  const auto y = static_cast<double>(g.y_size());
  const bool planar = problem.order == Order::kNchw;
  if (planar && g.taps() > 1) {
    time += to_move(2 * x) + to_move(2 * y);
    // Then the batch has to be split, and a 16-bit dW made in float32.
    const size_t copies = (g.x_size() + g.y_size()) * SizeOf(problem.type);
    if (copies > request.policy.effective_limit()) {
      time *= problem.wgrad && SizeOf(problem.type) == 2 ? 4 : 1.5;
    }
  } else if (problem.activation != Activation::kIdentity ||
             (problem.bias && (planar || problem.dgrad()))) {
    time += to_move((problem.residual ? 3 : 2) * (problem.dgrad() ? x : y));
  } else if (problem.has_bias_gradient()) {
    time += to_move(y);
  } else {
    return 0;  // With nothing around it, cuDNN is rarely beaten.
  }
  return kLaunch + time;
}

class Warpgroup final : public TiledSolver {
 public:
  Warpgroup() : TiledSolver("warpgroup") {}

 private:
  StatusOr<std::vector<NamedPlan>> ListPlans(
      const ConvRequest& request) const override {
    PF_ASSIGN_OR_RETURN(auto tilings, RankTilings(request));
    std::vector<NamedPlan> plans;
    plans.reserve(tilings.size());
    for (auto& tiling : tilings) plans.push_back(std::move(tiling.named));
    return plans;
  }

  bool IsPreferred(const ConvRequest& request) const override {
    constexpr double kClocksPerMicrosecond = 1600;
    constexpr double kLaunches = 7;
    const auto tilings = RankTilings(request);
    return tilings.ok() && !tilings->empty() &&
           kLaunches + std::max(tilings->front().clocks / kClocksPerMicrosecond,
                                1.25 * FloorMicroseconds(request.problem)) <
               LibraryMicroseconds(request);
  }
};

}  // namespace

const ConvSolver& WarpgroupSolver() {
  static const auto* const solver = new Warpgroup;
  return *solver;
}

}  // namespace portafilter
