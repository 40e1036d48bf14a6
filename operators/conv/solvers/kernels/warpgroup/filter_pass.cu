#include <numeric>
#include <optional>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/kernels/warpgroup/filter_kernel.h"
#include "operators/conv/solvers/kernels/warpgroup/passes.h"

namespace portafilter::warpgroup {
namespace {

// Adds up the parts of one filter and row, in a fixed order.
template <typename T>
struct ReduceRows {
  __device__ void operator()(int64_t index) const {
    const auto [filter, row] = rows.Divide(static_cast<int>(index));
    const auto [channel_set, tap] = taps.Divide(row / kUnitChannels);
    const int channel =
        x.ChunkStart(channel_set * kUnitChannels, kUnitChannels) +
        row % kUnitChannels;
    if (channel < channel_set * kUnitChannels) return;
    float sum = 0;
#pragma unroll 8
    for (int part = 0; part < parts; ++part)
      sum += partials[part * count + index];
    blend.Store(
        sum,
        gradient + (filter * x.group_channels + channel) * taps.value() + tap);
  }

  Divisor rows, taps;
  Source x;
  int parts;
  int64_t count;
  Blend blend;
  const float* partials;
  T* gradient;
};

int64_t PartialsOfOnePart(const FilterTask& task) {
  return int64_t{task.y.channels} * task.units * kUnitChannels;
}

// With room for db.
size_t BytesOfOnePart(const FilterTask& task) {
  return sizeof(float) * (PartialsOfOnePart(task) +
                          int64_t{task.y.channels} * task.row_tiles.value());
}

int BlocksOfOnePart(const FilterTask& task) {
  return task.row_tiles.value() * task.column_tiles.value();
}

int Parts(const FilterTask& task) {
  return CeilDiv(task.sweep.tiles, task.tiles_per_part);
}

// Nothing if it does not fit.
std::optional<FilterTask> MakeTask(const ConvRequest& request,
                                   const Sweep& sweep, int units, int columns) {
  const ConvProblem& problem = request.problem;
  const ConvGeometry& g = problem.geometry;
  const auto element = static_cast<int>(SizeOf(problem.type));
  FilterTask task = {
      .sweep = sweep,
      .x = Source(problem, Side::kX),
      .y = Source(problem, Side::kY),
      .halo_vectors = HaloVectors(sweep.halo_vectors, g.width().stride, 1),
      .taps = Divisor(g.taps()),
      .group_taps = Divisor(sweep.group_taps),
      .tap_groups = Divisor(sweep.tap_groups)};
  const int64_t whole_bytes = std::gcd<int64_t, int64_t>(
      problem.alignment,
      element * std::gcd<int64_t, int64_t>(g.y_positions(), sweep.run_outputs));
  if (whole_bytes < 4) return std::nullopt;
  task.y_copy_bytes = whole_bytes == 16 ? 16 : 4;

  task.units =
      CeilDiv(task.x.group_channels, kUnitChannels) * task.taps.value();
  task.slabs = std::min(
      CeilDiv(units - std::gcd(units, sweep.group_taps), sweep.group_taps) + 1,
      task.units / sweep.group_taps);
  // An odd number of quads puts the rows of floats in different banks.
  task.slab_bytes =
      element == 2 ? task.halo_vectors.chunk_bytes
                   : kUnitChannels * element * (sweep.halo_vectors | kQuad);
  task.slab_copies =
      Divisor(sweep.halo_vectors /
              (task.x.access == Source::Access::kQuads ? kQuad : 1));
  task.reaches_at = columns * sweep.tile_outputs * element;
  task.slabs_at = task.reaches_at + sweep.tile_outputs * sizeof(uint2);
  task.ring = RingShape(task.slabs_at + int64_t{task.slabs} * task.slab_bytes,
                        request.gpu);
  if (task.ring.stages < 2) return std::nullopt;
  task.row_tiles = Divisor(CeilDiv(task.units, units));
  task.column_tiles_per_group =
      Divisor(CeilDiv(task.y.group_channels, columns));
  task.column_tiles = Divisor(task.column_tiles_per_group.value() * g.groups);
  return task;
}

// Shares the tiles out among parts, and returns the clocks that they take.
double ChooseParts(const ConvRequest& request, int row_tiles, int columns,
                   int registers, FilterTask& task) {
  constexpr int kMostWaves = 4;
  // Tensor cores truncate as they add, which tells in very long sums.
  constexpr int kMostSteps = 1 << 13;
  constexpr double kClocksPerBlock = 5000;
  constexpr double kPartialsPerClock = 400;
  const Sweep& sweep = task.sweep;
  const auto element = static_cast<int>(SizeOf(request.problem.type));
  const int steps = sweep.tile_outputs * element / kStepBytes;
  const int conflicts = element == 4 ? std::gcd(sweep.axes[2].stride, 4) : 1;
  double stage = StageClocks(
      row_tiles, columns, steps, conflicts,
      task.slabs_at + task.slabs * sweep.halo_vectors * kUnitChannels * element,
      task.ring.stages);
  constexpr double kToStartCopies = 1600;
  stage = std::max(
      stage,
      kToStartCopies +
          (element == 4 ? 0
                        : TransposeClocks(task.x, task.halo_vectors, task.slabs,
                                          element, registers - kForTheRest)));
  const int resident = request.gpu.multiprocessors;
  const auto most = static_cast<int>(std::clamp<size_t>(
      request.policy.effective_limit() / BytesOfOnePart(task), 1, sweep.tiles));
  const int least = std::min(most, CeilDiv(sweep.tiles, kMostSteps / steps));
  const int least_waves = static_cast<int>(
      CeilDiv(int64_t{least} * BlocksOfOnePart(task), resident));
  double best = 0;
  for (int waves = least_waves; waves < least_waves + kMostWaves; ++waves) {
    const int parts = static_cast<int>(std::clamp<int64_t>(
        int64_t{waves} * resident / BlocksOfOnePart(task), least, most));
    const int tiles = CeilDiv(sweep.tiles, parts);
    const double clocks =
        CeilDiv(int64_t{parts} * BlocksOfOnePart(task), resident) *
            (tiles * stage + kClocksPerBlock) +
        parts * PartialsOfOnePart(task) / kPartialsPerClock;
    if (best > 0 && clocks >= best) continue;
    best = clocks;
    task.tiles_per_part = tiles;
  }
  return best;
}

template <typename T>
ConvPlan MakePlan(const ConvProblem& problem, const FilterTask& task,
                  void (*kernel)(FilterTask)) {
  const int64_t count = PartialsOfOnePart(task);
  const int parts = Parts(task);
  const LaunchShape shape = {
      static_cast<unsigned>(parts * BlocksOfOnePart(task)), kThreads,
      task.ring.shared_bytes()};
  return {
      parts * BytesOfOnePart(task),
      [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
        FilterTask bound = task;
        bound.x.values = buffers.x;
        bound.y.values = buffers.y;
        bound.partials = reinterpret_cast<float*>(launch.workspace);
        if (problem.has_bias_gradient()) {
          bound.bias_partials = bound.partials + parts * count;
        }
        PF_RETURN_IF_ERROR(LaunchEarly(kernel, shape, launch.stream, bound));
        PF_RETURN_IF_ERROR(LaunchForEachIndex(
            count, launch.stream,
            ReduceRows<T>{Divisor(task.units * kUnitChannels), task.taps,
                          task.x, parts, count, Blend(problem), bound.partials,
                          static_cast<T*>(buffers.dw)}));
        if (!problem.has_bias_gradient()) return OkStatus();
        return ReducePartials(problem, bound.bias_partials,
                              parts * task.row_tiles.value(), task.y.channels,
                              task.y.channels, buffers.db, launch.stream);
      }};
}

template <typename T, typename S>
void AddTilings(const ConvRequest& request, std::vector<Tiling>& tilings) {
  constexpr int kUnits = FilterJob<S>::kUnits;
  const ConvGeometry& g = request.problem.geometry;
  for (const int rows : TapGroupHeights(g.height().kernel)) {
    for (const int lines : {1, 2, 4, 8}) {
      const int outputs = lines * kLineBytes / sizeof(T);
      auto task = MakeTask(request, MakeSweep(g.axes, g.batch, outputs, rows),
                           kUnits, S::kColumns);
      if (!task) continue;
      const double clocks = ChooseParts(request, S::kTiles, S::kColumns,
                                        S::kLoaderRegisters, *task);
      tilings.push_back(
          {{StrCat(kUnits * kUnitChannels, "x", S::kColumns, "r", rows, "c",
                   outputs),
            MakePlan<T>(request.problem, *task, FilterKernel<T, S>)},
           clocks});
    }
  }
}

}  // namespace

StatusOr<std::vector<Tiling>> FilterTilings(const ConvRequest& request) {
  const ConvProblem& problem = request.problem;
  const ConvGeometry& g = problem.geometry;
  if (problem.order != Order::kNchw) {
    return Unsupported("it takes a filter gradient only channels-first");
  }
  if (problem.sums == Side::kX) return Unsupported("it sums only Y");
  if (problem.alignment < 4 ||
      g.y_positions() * SizeOf(problem.type) % 4 != 0) {
    return Unsupported("Y's planes are not whole, aligned words");
  }
  PF_RETURN_IF_ERROR(CheckWindow(g.axes, g.batch));
  std::vector<Tiling> tilings;
  DispatchWordType(problem.type, [&]<typename T>(T) {
    AddTilings<T, Sums<2, 128>>(request, tilings);
    // That would leave the loaders of floats too few registers.
    if constexpr (sizeof(T) == 2) AddTilings<T, Sums<2, 160>>(request, tilings);
    AddTilings<T, Sums<2, 96>>(request, tilings);
    AddTilings<T, Sums<4, 64>>(request, tilings);
    AddTilings<T, Sums<4, 32>>(request, tilings);
  });
  return tilings;
}

}  // namespace portafilter::warpgroup
