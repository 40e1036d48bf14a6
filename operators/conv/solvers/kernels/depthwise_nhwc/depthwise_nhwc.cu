#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/statistics.h"
#include "operators/conv/solvers/common/tiled_solver.h"
#include "operators/conv/solvers/kernels/depthwise_nhwc/depthwise_nhwc.h"
#include "operators/conv/solvers/kernels/depthwise_nhwc/kernel.h"

namespace portafilter {
namespace depthwise_nhwc {
namespace {

Status CheckLayer(const ConvProblem& problem) {
  constexpr int64_t kMostInRow = int64_t{1} << 27;
  const ConvGeometry& g = problem.geometry;
  if (g.channels != g.groups || g.filters != g.groups ||
      problem.order != Order::kNhwc) {
    return Unsupported("it takes NHWC layers with one filter for each channel");
  }
  if (!problem.has_data_pass()) return Unsupported("it takes a data pass");
  if (g.depth() != ConvAxis() || g.height().kernel != g.width().kernel ||
      g.height().stride != g.width().stride ||
      g.height().dilation * g.width().dilation != 1) {
    return Unsupported("it takes a square 2D kernel with no dilation");
  }
  if (problem.dgrad() && g.width().stride != 1) {
    return Unsupported("it takes a data gradient only at stride 1");
  }
  if (problem.statistics &&
      (SizeOf(problem.type) != 2 || problem.alignment != kMaxAlignment)) {
    return Unsupported("it finds statistics only of aligned 16-bit tensors");
  }
  for (const ConvAxis& axis : g.axes) {
    if (std::max({axis.in, axis.out, std::abs(axis.pad)}) >
        kMostInRow / g.channels) {
      return Unsupported("a row or column has over 2^27 values");
    }
  }
  return OkStatus();
}

Task::Axis AxisOf(const ConvProblem& problem, const ConvAxis& axis) {
  const auto in = static_cast<int>(axis.in);
  const auto out = static_cast<int>(axis.out);
  if (problem.fprop()) return {in, out, static_cast<int>(axis.pad)};
  return {out, in, static_cast<int>(axis.kernel - 1 - axis.pad)};
}

// Heights of a row tile, most promising first. A short one starts more threads,
// and a tall one repeats fewer rows of its neighbour.
template <typename W>
std::vector<int> RowTileHeights(int rows, int64_t threads_per_row_tile,
                                const ConvRequest& request) {
  const GpuInfo& gpu = request.gpu;
  constexpr size_t kMostHeights = 5;
  constexpr int kMostRows = 64;
  // Memory bounds a 3x3 kernel, and repeated rows come from the cache.
  constexpr double kStepsToStart = W::kSize == 3 ? 0.5 : W::kOpen + 0.5;
  const double steps_to_end = request.problem.statistics ? 2 : 0;
  const auto steps = [&](int height) {
    const double waves =
        static_cast<double>(threads_per_row_tile * CeilDiv(rows, height)) /
        (gpu.multiprocessors * W::kResidentBlocks * kThreads);
    return std::max(waves + 0.5, 1.0) * (height + kStepsToStart + steps_to_end);
  };
  std::vector<int> heights;
  for (int most = kMostRows; most > 1; most = most * 2 / 3) {
    const int height = CeilDiv(rows, CeilDiv(rows, most));
    if (heights.empty() || heights.back() != height) heights.push_back(height);
  }
  std::ranges::stable_sort(heights, {}, steps);
  heights.resize(std::min(heights.size(), kMostHeights));
  return heights;
}

template <typename T, typename W>
StatusOr<std::vector<NamedPlan>> Plans(const ConvRequest& request) {
  const ConvProblem& problem = request.problem;
  const ConvGeometry& g = problem.geometry;
  if (g.channels % W::kChannels != 0 ||
      std::cmp_less(problem.alignment, W::kChannels * sizeof(T))) {
    return Unsupported("the channels are not whole, aligned vectors");
  }
  Task task = {.rows = AxisOf(problem, g.height()),
               .columns = AxisOf(problem, g.width()),
               .channels = static_cast<int>(g.channels),
               .flipped = problem.dgrad(),
               .channel_groups = Divisor(g.channels / W::kChannels)};
  task.strips = Divisor(CeilDiv(task.columns.target, W::kColumns));
  const int64_t threads_per_row_tile =
      g.batch * task.strips.value() * task.channel_groups.value();
  if (threads_per_row_tile * task.rows.target > INT32_MAX - kThreads) {
    return Unsupported("it would need 2^31 threads");
  }
  std::vector<NamedPlan> plans;
  for (const int height :
       RowTileHeights<W>(task.rows.target, threads_per_row_tile, request)) {
    task.tile_rows = height;
    task.row_tiles = Divisor(CeilDiv(task.rows.target, height));
    task.threads =
        static_cast<int>(threads_per_row_tile * task.row_tiles.value());
    const PartialStatistics statistics(
        problem, int64_t{task.row_tiles.value()} * task.strips.value());
    const auto run = [task, problem, statistics](const ConvBuffers& buffers,
                                                 const ConvLaunch& launch) {
      Task bound = task;
      bound.source = task.flipped ? buffers.y : buffers.x;
      bound.filter = buffers.w;
      bound.epilogue = {problem, buffers};
      bound.activation = problem.activation;
      bound.partial_statistics = statistics.Place(buffers, launch.workspace);
      PF_RETURN_IF_ERROR(LaunchEarly(
          problem.statistics ? Walk<T, W, sizeof(T) == 2> : Walk<T, W, false>,
          {static_cast<unsigned>(CeilDiv(task.threads, kThreads)), kThreads},
          launch.stream, bound));
      return statistics.Sum(buffers, launch.workspace, launch.stream);
    };
    plans.push_back({StrCat("r", height), {statistics.bytes(), run}});
  }
  return plans;
}

class Solver final : public TiledSolver {
 public:
  Solver()
      : TiledSolver(
            "depthwise_nhwc",
            (feature::kEpilogue & ~feature::kResidual) | feature::kStatistics,
            /*uses_tensor_cores=*/false) {}

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    return Work{.kernel = "depthwise_nhwc",
                .bytes = LeastBytes(request.problem),
                .clocks = ScalarClocks(request.problem)};
  }

 private:
  StatusOr<std::vector<NamedPlan>> ListPlans(
      const ConvRequest& request) const override {
    PF_RETURN_IF_ERROR(CheckLayer(request.problem));
    const ConvAxis& axis = request.problem.geometry.width();
    const auto is = [&](int kernel, int stride) {
      return axis.kernel == kernel && axis.stride == stride;
    };
    return DispatchWordType(
        request.problem.type,
        [&]<typename T>(T) -> StatusOr<std::vector<NamedPlan>> {
          if (is(3, 1)) return Plans<T, Window<3, 1>>(request);
          if (is(3, 2)) return Plans<T, Window<3, 2>>(request);
          if (is(5, 1)) return Plans<T, Window<5, 1>>(request);
          if (is(5, 2)) return Plans<T, Window<5, 2>>(request);
          if (is(7, 1)) return Plans<T, Window<7, 1>>(request);
          return Unsupported("it has no kernel for that size and stride");
        });
  }
};

}  // namespace
}  // namespace depthwise_nhwc

const ConvSolver& DepthwiseNhwcSolver() {
  static const auto* const solver = new depthwise_nhwc::Solver;
  return *solver;
}

}  // namespace portafilter
