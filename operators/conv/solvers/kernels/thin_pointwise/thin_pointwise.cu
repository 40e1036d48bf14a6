#include <algorithm>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/tiled_solver.h"
#include "operators/conv/solvers/kernels/thin_pointwise/kernel.h"
#include "operators/conv/solvers/kernels/thin_pointwise/thin_pointwise.h"

namespace portafilter {
namespace thin_pointwise {
namespace {

constexpr int kMostChunks = 6;

int64_t ChunksOf(const ConvProblem& problem) {
  return CeilDiv(
      problem.geometry.channels * static_cast<int64_t>(SizeOf(problem.type)),
      kChunkBytes);
}

Status CheckLayer(const ConvProblem& problem) {
  constexpr int kVectorBytes = 16;
  constexpr int64_t kMostRows = int64_t{1} << 29;
  const ConvGeometry& g = problem.geometry;
  if (!g.is_pointwise() || g.groups != 1) {
    return Unsupported("it takes a 1x1 kernel with no stride, pad or groups");
  }
  if (!problem.fprop() || problem.order != Order::kNhwc) {
    return Unsupported("it takes a channels-last forward pass");
  }
  if (problem.alignment < kVectorBytes ||
      (g.channels | g.filters) * SizeOf(problem.type) % kVectorBytes != 0) {
    return Unsupported("the channels are not whole, aligned vectors");
  }
  if (ChunksOf(problem) > kMostChunks) {
    return Unsupported("a position has over ", kMostChunks * kChunkBytes,
                       " bytes");
  }
  if (std::max(g.batch * g.y_positions(), g.filters) > kMostRows) {
    return Unsupported("it has over 2^29 positions or filters");
  }
  return OkStatus();
}

// A configuration is how many times over the warps would fill the GPU.
template <typename T, typename D>
std::vector<NamedPlan> Plans(const ConvRequest& request) {
  const ConvProblem& problem = request.problem;
  const ConvGeometry& g = problem.geometry;
  Task task = {.rows = static_cast<int>(g.batch * g.y_positions()),
               .channels = static_cast<int>(g.channels),
               .filters = static_cast<int>(g.filters),
               .slices = Divisor(CeilDiv(g.filters, kFiltersPerWarp))};
  const int resident =
      request.gpu.multiprocessors * D::kResidentBlocks * kWarps;
  const int turns = CeilDiv(task.rows, D::kRows);
  std::vector<NamedPlan> plans;
  for (const int waves : {1, 2, 4, 8}) {
    const int streams =
        std::clamp(waves * resident / task.slices.value(), 1, turns);
    if (streams == task.streams) continue;
    task.streams = streams;
    const auto run = [task, problem](const ConvBuffers& buffers,
                                     const ConvLaunch& launch) {
      Task bound = task;
      bound.x = buffers.x;
      bound.w = buffers.w;
      bound.epilogue = {problem, buffers};
      const int blocks = CeilDiv(task.streams * task.slices.value(), kWarps);
      return LaunchEarly(StreamRows<T, D>,
                         {static_cast<unsigned>(blocks), kThreads},
                         launch.stream, bound);
    };
    plans.push_back({StrCat("w", waves), {.run = run}});
  }
  return plans;
}

class Solver final : public TiledSolver {
 public:
  Solver() : TiledSolver("thin_pointwise", feature::kEpilogue) {}

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    const ConvProblem& problem = request.problem;
    const auto [m, n, k] = GemmOf(problem);
    return Work{"thin_pointwise", LeastBytes(problem),
                static_cast<double>(m * RoundUp(n, kFiltersPerWarp)) *
                    static_cast<double>(ChunksOf(problem) * kChunkBytes)};
  }

 private:
  StatusOr<std::vector<NamedPlan>> ListPlans(
      const ConvRequest& request) const override {
    PF_RETURN_IF_ERROR(CheckLayer(request.problem));
    const int64_t chunks = ChunksOf(request.problem);
    return DispatchWordType(request.problem.type, [&]<typename T>(T) {
      if (chunks == 1) return Plans<T, Depth<1>>(request);
      if (chunks == 2) return Plans<T, Depth<2>>(request);
      if (chunks == 3) return Plans<T, Depth<3>>(request);
      if (chunks <= 5) return Plans<T, Depth<5>>(request);
      return Plans<T, Depth<kMostChunks>>(request);
    });
  }
};

}  // namespace
}  // namespace thin_pointwise

const ConvSolver& ThinPointwiseSolver() {
  static const auto* const solver = new thin_pointwise::Solver;
  return *solver;
}

}  // namespace portafilter
