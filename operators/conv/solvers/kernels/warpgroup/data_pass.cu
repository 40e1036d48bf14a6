#include <cstdlib>
#include <optional>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/kernels/warpgroup/data_kernel.h"
#include "operators/conv/solvers/kernels/warpgroup/data_weights.h"
#include "operators/conv/solvers/kernels/warpgroup/passes.h"

namespace portafilter::warpgroup {
namespace {

constexpr int kMostLogSteps = 2;

// Either data pass, as a window that sweeps over the side that is read.
struct Form {
  Window window;
  Source source;
  Target target;
};

// A data gradient is a convolution at stride one, from Y to the phases of X.
Status Reverse(const ConvAxis& axis, ConvAxis& window, Target::Axis& target) {
  if (axis.stride > 1 && axis.reach() != axis.kernel) {
    return Unsupported("an axis has both a stride and dilation");
  }
  if (axis.stride > kMostPhases) return Unsupported("the stride is too large");
  if (std::max(std::abs(axis.pad), axis.reach()) > 1 << 29) {
    return Unsupported("it has over 2^29 positions");
  }
  const auto phases = StridePhases::OfPaddedAxis(axis);
  window = {.in = axis.out,
            .out = phases.macropixels,
            .kernel = phases.taps(),
            .dilation = axis.dilation,
            .pad = -phases.first};
  target.phases = phases.count;
  target.shift = phases.shift;
  return OkStatus();
}

Status DescribeColumns(const ConvProblem& problem, Target& target) {
  const auto& [depth, height, width] = target.axes;
  const int phases = depth.phases * height.phases * width.phases;
  if (phases > kMostPhases) return Unsupported("the strides are too large");
  for (int p = 0; p < phases; ++p) {
    const int row = p / width.phases;
    target.phase_offsets[p] =
        (row / height.phases * height.size + row % height.phases) * width.size +
        p % width.phases;
  }
  const Layout layout = problem.layout(problem.writes);
  target.group_channels =
      static_cast<int>(layout.channels / problem.geometry.groups);
  target.group_columns = target.group_channels * phases;
  target.sample_stride = layout.channels * layout.positions;
  target.channel_stride = static_cast<int>(layout.channel_stride());
  target.position_stride = static_cast<int>(layout.position_stride());
  for (int& offset : target.phase_offsets) offset *= target.position_stride;
  target.has_edges = false;
  for (const Target::Axis& axis : target.axes) {
    target.has_edges =
        target.has_edges || axis.shift != 0 || axis.size % axis.phases != 0;
  }
  target.inner_columns =
      Divisor(problem.order == Order::kNhwc ? target.group_channels : phases);
  return OkStatus();
}

StatusOr<Form> FormOf(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  Form form = {g.axes, Source(problem, problem.fprop() ? Side::kX : Side::kY)};
  for (int a = 0; a < 3; ++a) {
    const ConvAxis& axis = g.axes[a];
    form.target.axes[a] = {
        static_cast<int>(problem.fprop() ? axis.out : axis.in), 1, 0};
    if (problem.dgrad()) {
      PF_RETURN_IF_ERROR(Reverse(axis, form.window[a], form.target.axes[a]));
    }
  }
  PF_RETURN_IF_ERROR(CheckWindow(form.window, g.batch));
  PF_RETURN_IF_ERROR(DescribeColumns(problem, form.target));
  return form;
}

Target::Run WidestRun(const ConvProblem& problem, const DataTask& task) {
  if (problem.order == Order::kNhwc) return Target::Run::kVectorOfColumns;
  const auto values =
      static_cast<int>(problem.alignment / SizeOf(problem.type));
  const Target::Axis& width = task.target.axes[2];
  if (task.target.group_columns == task.target.group_channels) {
    const bool whole = task.sweep.axes[0].period % kQuad == 0 &&
                       task.sweep.run_outputs % kQuad == 0;
    return whole && values >= kQuad ? Target::Run::kFourRows
                                    : Target::Run::kValue;
  }
  return (width.size | width.phases | width.shift | values) % 2 == 0
             ? Target::Run::kTwoColumns
             : Target::Run::kValue;
}

double EstimateClocks(const DataTask& task, int tiles, int columns, int element,
                      int registers, const GpuInfo& gpu) {
  constexpr double kStoredBytesPerClock = 40;
  constexpr double kClocksPerJob = 3500;
  const int chunks = 2 << task.log_steps;
  double stage = StageClocks(
      tiles, columns, task.sweep.group_taps << task.log_steps, 1,
      task.weight_bytes + chunks * task.halo_vectors.count * kVectorBytes,
      task.ring.stages);
  if (task.source.access != Source::Access::kChannelsLast) {
    stage = std::max(stage, TransposeClocks(task.source, task.halo_vectors,
                                            chunks, element, registers));
  }
  const double job =
      stage * task.sweep.tap_groups * task.channel_blocks + kClocksPerJob +
      task.sweep.tile_outputs * columns * element / kStoredBytesPerClock;
  return CeilDiv(task.jobs, gpu.multiprocessors) * job;
}

// Nothing if it does not fit.
std::optional<DataTask> MakeTask(const ConvRequest& request, const Form& form,
                                 const Sweep& sweep, int columns,
                                 int log_steps) {
  const ConvProblem& problem = request.problem;
  DataTask task = {.sweep = sweep,
                   .source = form.source,
                   .target = form.target,
                   .log_steps = log_steps};
  task.target.run = WidestRun(problem, task);
  const int chunks = 2 << log_steps;
  task.halo_vectors =
      HaloVectors(sweep.halo_vectors,
                  form.window[2].stride *
                      (task.target.run == Target::Run::kFourRows ? kQuad : 1),
                  problem.order == Order::kNhwc ? chunks : 1);
  task.channel_blocks = static_cast<int>(
      CeilDiv(form.source.group_channels * SizeOf(problem.type),
              chunks * kVectorBytes));
  task.weight_bytes = sweep.group_taps * chunks * columns * kVectorBytes;
  task.ring = RingShape(task.weight_bytes + task.halo_vectors.BytesOf(chunks),
                        request.gpu);
  const int per_group = CeilDiv(task.target.group_columns, columns);
  const int64_t column_tiles = per_group * problem.geometry.groups;
  if (task.ring.stages < 2 || column_tiles * sweep.tiles > INT32_MAX / 2 ||
      column_tiles * sweep.tap_groups * task.channel_blocks *
              task.weight_bytes >
          INT32_MAX) {
    return std::nullopt;
  }
  task.column_tiles_per_group = Divisor(per_group);
  task.column_tiles = Divisor(column_tiles);
  task.jobs = static_cast<int>(column_tiles * sweep.tiles);
  return task;
}

template <typename T>
ConvPlan MakePlan(const ConvRequest& request, const DataTask& task, int columns,
                  void (*kernel)(DataTask)) {
  const ConvProblem& problem = request.problem;
  const PackWeights<T> packer(problem, task, columns);
  const size_t weight_bytes = packer.count() * kVectorBytes;
  const LaunchShape shape = {
      static_cast<unsigned>(std::min(task.jobs, request.gpu.multiprocessors)),
      kThreads, task.ring.shared_bytes()};
  return PlanWithPacking(
      weight_bytes + sizeof(float) * columns * task.column_tiles.value(),
      [=](const ConvBuffers& buffers, std::byte* packed, Stream stream) {
        PackWeights<T> pack = packer;
        pack.filter = static_cast<const T*>(buffers.w);
        pack.epilogue = {problem, buffers};
        pack.packed = reinterpret_cast<uint32_t*>(packed);
        pack.packed_bias = reinterpret_cast<float*>(packed + weight_bytes);
        return LaunchForEachIndex(pack.count(), stream, pack);
      },
      [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
        DataTask bound = task;
        bound.source.values = problem.fprop() ? buffers.x : buffers.y;
        bound.target.epilogue = {problem, buffers};
        bound.weights = launch.packed;
        bound.bias =
            reinterpret_cast<const float*>(launch.packed + weight_bytes);
        return LaunchEarly(kernel, shape, launch.stream, bound);
      });
}

template <typename T, typename S>
void AddTilings(const ConvRequest& request, const Form& form,
                std::vector<Tiling>& tilings) {
  constexpr int kTileOutputs = 16 * kMultiplyingWarps * S::kTiles;
  const auto kernel = request.problem.order == Order::kNhwc
                          ? DataKernel<T, S, sizeof(T) == 4>
                          : DataKernel<T, S, false>;
  for (const int rows : TapGroupHeights(form.window[1].kernel)) {
    const Sweep sweep = MakeSweep(form.window, request.problem.geometry.batch,
                                  kTileOutputs, rows);
    for (int log_steps = 1; log_steps <= kMostLogSteps; ++log_steps) {
      const auto task = MakeTask(request, form, sweep, S::kColumns, log_steps);
      if (!task) continue;
      tilings.push_back(
          {{StrCat(kTileOutputs, "x", S::kColumns, "r", rows, "s",
                   1 << log_steps),
            MakePlan<T>(request, *task, S::kColumns, kernel)},
           EstimateClocks(*task, S::kTiles, S::kColumns, sizeof(T),
                          S::kLoaderRegisters, request.gpu)});
    }
  }
}

}  // namespace

StatusOr<std::vector<Tiling>> DataTilings(const ConvRequest& request) {
  const ConvProblem& problem = request.problem;
  const ConvGeometry& g = problem.geometry;
  if (problem.order == Order::kNchw && problem.residual) {
    return Unsupported("it fuses a residual only channels-last");
  }
  if (problem.order == Order::kNhwc &&
      (problem.alignment < kVectorBytes ||
       (g.group_channels() | g.group_filters()) * SizeOf(problem.type) %
               kVectorBytes !=
           0)) {
    return Unsupported("the channels are not whole, aligned vectors");
  }
  PF_ASSIGN_OR_RETURN(const Form form, FormOf(problem));
  std::vector<Tiling> tilings;
  DispatchWordType(problem.type, [&]<typename T>(T) {
    AddTilings<T, Sums<2, 128>>(request, form, tilings);
    AddTilings<T, Sums<2, 160>>(request, form, tilings);
    AddTilings<T, Sums<2, 96>>(request, form, tilings);
    AddTilings<T, Sums<4, 64>>(request, form, tilings);
    AddTilings<T, Sums<4, 32>>(request, form, tilings);
  });
  return tilings;
}

}  // namespace portafilter::warpgroup
