#include <algorithm>
#include <bit>

#include "core/cuda/divisor.h"
#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/common/tiled_solver.h"
#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/kernels/few_rows/few_rows.h"

namespace portafilter {
namespace {

constexpr int kThreads = 256;

struct Task {
  int outputs;
  int channels;
  Divisor filters;
  int log_team;  // Of the lanes that share an output.
  const void* x;
  const void* w;
  Epilogue epilogue;
};

// A load takes N channels.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) DotProducts(const Task task) {
  FollowEarlierKernel();
  const int team = 1 << task.log_team;
  const int thread = blockIdx.x * kThreads + threadIdx.x;
  const int output = thread >> task.log_team;
  const int member = thread & (team - 1);
  const auto [row, filter] =
      task.filters.Divide(std::min(output, task.outputs - 1));
  const T* const x = static_cast<const T*>(task.x) + row * task.channels;
  const T* const w = static_cast<const T*>(task.w) + filter * task.channels;
  const float bias = task.epilogue.Bias<T>(filter);
  float sum[1] = {};
#pragma unroll 4
  for (int c = member * N; c < task.channels; c += team * N) {
    const auto values = Packed<T, N>::Load(x + c);
    const auto weights = Packed<T, N>::Load(w + c);
#pragma unroll
    for (int i = 0; i < N; ++i) sum[0] += float{values[i]} * float{weights[i]};
  }
  for (int distance = team / 2; distance > 0; distance /= 2) {
    sum[0] += __shfl_xor_sync(kAllLanes, sum[0], distance);
  }
  if (member != 0 || output >= task.outputs) return;
  sum[0] += bias;
  task.epilogue.Finish<T>(sum, VectorAt{output});
}

bool HasWholeVectors(const ConvProblem& problem) {
  return problem.alignment == kMaxAlignment &&
         problem.geometry.channels * SizeOf(problem.type) % kMaxAlignment == 0;
}

int64_t LoadsOfOutput(const ConvProblem& problem) {
  const int64_t channels = problem.geometry.channels;
  return HasWholeVectors(problem)
             ? channels * static_cast<int64_t>(SizeOf(problem.type)) /
                   kMaxAlignment
             : channels;
}

int TeamSize(const ConvProblem& problem) {
  constexpr int kLoadsOfLane = 4;
  return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(
      CeilDiv(LoadsOfOutput(problem), kLoadsOfLane), kWarpSize)));
}

class Solver final : public TiledSolver {
 public:
  Solver()
      : TiledSolver("few_rows", feature::kEpilogue,
                    /*uses_tensor_cores=*/false) {}

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    // A multiprocessor's loads, each of which serves one product only.
    constexpr double kLoadsPerClock = 4;
    const ConvProblem& problem = request.problem;
    const auto loads = static_cast<double>(LoadsOfOutput(problem));
    return Work{.kernel = "few_rows",
                .bytes = LeastBytes(problem),
                .clocks = static_cast<double>(problem.geometry.y_size()) *
                          loads / kLoadsPerClock,
                .depth = loads / TeamSize(problem)};
  }

 private:
  StatusOr<std::vector<NamedPlan>> ListPlans(
      const ConvRequest& request) const override {
    constexpr double kMostMultiplyAdds = 1 << 24;
    constexpr int64_t kMostChannels = 1 << 14;
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    if (!problem.fprop() || !g.is_pointwise() || g.groups != 1 ||
        (problem.order != Order::kNhwc && g.x_positions() != 1)) {
      return Unsupported("it takes a 1x1 forward pass in NHWC with one group");
    }
    if (MultiplyAdds(problem) > kMostMultiplyAdds ||
        g.channels > kMostChannels) {
      return Unsupported("it has over 2^24 products, or 2^14 channels");
    }
    const Task task = {
        .outputs = static_cast<int>(g.y_size()),
        .channels = static_cast<int>(g.channels),
        .filters = Divisor(g.filters),
        .log_team = std::countr_zero(static_cast<unsigned>(TeamSize(problem)))};
    const auto kernel = DispatchWordType(problem.type, [&]<typename T>(T) {
      return HasWholeVectors(problem) ? DotProducts<T, kPerVector<T>>
                                      : DotProducts<T, 1>;
    });
    const auto blocks =
        static_cast<unsigned>(CeilDiv(task.outputs << task.log_team, kThreads));
    const auto run = [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
      Task bound = task;
      bound.x = buffers.x;
      bound.w = buffers.w;
      bound.epilogue = {problem, buffers};
      return LaunchEarly(kernel, {blocks, kThreads}, launch.stream, bound);
    };
    return std::vector<NamedPlan>{{"", {.run = run}}};
  }
};

}  // namespace

const ConvSolver& FewRowsSolver() {
  static const auto* const solver = new Solver;
  return *solver;
}

}  // namespace portafilter
