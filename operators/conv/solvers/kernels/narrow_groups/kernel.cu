#include <algorithm>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/kernels/narrow_groups/kernel.h"
#include "operators/conv/solvers/kernels/narrow_groups/partials.h"
#include "operators/conv/solvers/kernels/narrow_groups/products.h"
#include "operators/conv/solvers/kernels/narrow_groups/tile_io.h"

namespace portafilter::narrow_groups {
namespace {

constexpr int kMostThreads = kMostWarps * kWarpSize;

template <typename T, int kTaps>
__global__ void __launch_bounds__(kMostThreads, kResidentWarps / kMostWarps)
    NarrowGroupsKernel(const __grid_constant__ Task task) {
  FollowEarlierKernel();
  const Mapping& mapping = task.mapping;
  const Tiling& tiling = task.tiling;
  const int ahead = tiling.config.stages - 1;
  const auto tile_of = [&](int turn) -> int {
    return blockIdx.z + turn * gridDim.z;
  };
  const auto buffer = [&](Part part, int turn) {
    return tiling.parts[part].offset +
           (turn & ahead) * tiling.parts[part].stage_pitch;
  };
  const SharedMemory shared;
  auto* corners = shared.At<Corner[2]>(tiling.tables.corners);
#pragma unroll 1
  for (int turn = -ahead; tile_of(turn) < tiling.tiles; ++turn) {
    const int next = turn + ahead;
    const int entry = next % kLocatedTurns + 1;
    if (entry == 1) {
      // The table starts one turn early, for the tile that is yet to be stored.
      __syncthreads();
#pragma unroll 1
      for (int i = threadIdx.x; i < 2 * (kLocatedTurns + 1); i += blockDim.x) {
        corners[i / 2][i % 2] =
            Locate(task, tile_of(std::max(next + i / 2 - 1, 0)), i % 2);
      }
      __syncthreads();
    }
    // No barrier follows the last stores, since a thread loads the very chunks
    // that it has stored.
    if (tile_of(next) < tiling.tiles) {
      LoadTile<T, kHalo>(task, shared, corners[entry][kHalo],
                         buffer(kHalo, next));
      if (mapping.wgrad) {
        LoadTile<T, kCenter>(task, shared, corners[entry][kCenter],
                             buffer(kCenter, next));
      }
    }
    CommitCopies();
    if (turn == -ahead) FillTables<T, kTaps>(task, shared);
    if (turn < 0) continue;
    if (ahead == 0) {
      WaitForCopies<0>();
    } else {
      WaitForCopies<1>();
    }
    __syncthreads();

    const int halo = buffer(kHalo, turn);
    const int center = buffer(kCenter, turn);
    if (mapping.wgrad) {
      Correlate<T, kTaps>(task, shared, halo, center);
      if (mapping.sums == kHalo) {
        SumChannels<T, kHalo>(task, shared, halo + task.own_offset);
      } else if (mapping.sums == kCenter) {
        SumChannels<T, kCenter>(task, shared, center);
      }
      __syncthreads();
    }
    if (mapping.data_pass) {
      Convolve<T, kTaps>(task, shared, halo, center);
      __syncthreads();
      StoreTile<T>(task, shared, corners[entry - ahead][kCenter], center);
    }
  }
  if (mapping.wgrad) StorePartials<kTaps>(task, shared);
  if (mapping.sums != kNeither) StoreSums(task, shared);
}

using Kernel = void (*)(Task);

template <typename T>
Kernel KernelFor(int column_taps) {
  const Kernel kernels[] = {NarrowGroupsKernel<T, 1>, NarrowGroupsKernel<T, 3>,
                            NarrowGroupsKernel<T, 5>, NarrowGroupsKernel<T, 7>};
  return kernels[column_taps / 2];
}

Kernel KernelFor(DataType type, int column_taps) {
  return DispatchWordType(
      type, [&]<typename T>(T) { return KernelFor<T>(column_taps); });
}

Crew CrewFor(const Mapping& mapping, const Tiling& tiling, Part part) {
  // Setting out on an item costs about as much as this many rows.
  constexpr int kRowsToStart = 4;
  const TileLayout& tile = tiling.parts[part];
  const TensorShape& tensor = mapping.tensors[part];
  const int threads = tiling.config.warps * kWarpSize;
  const int per_row = tile.chunks * tile.extent[kWidth];
  Crew crew = {};
  int shortest = INT32_MAX;
  for (int lanes = 1; lanes <= std::min(tile.extent[kHeight], 16); ++lanes) {
    const int time =
        CeilDiv(per_row * lanes, threads) *
        (kRowsToStart + tiling.config.samples * tile.extent[kDepth] *
                            CeilDiv(tile.extent[kHeight], lanes));
    if (time >= shortest) continue;
    shortest = time;
    crew.row_lanes = lanes;
  }
  crew.items = per_row * crew.row_lanes;
  crew.inner = Divisor(mapping.planar ? tile.extent[kWidth] : tile.chunks);
  crew.middle = Divisor(mapping.planar ? crew.row_lanes : tile.extent[kWidth]);
  crew.chunk_stride =
      int64_t{tensor.channel_stride} * kChunkBytes / mapping.element_bytes;
  for (int i = 0; i < 3; ++i) {
    crew.stride[i] = int64_t{tensor.stride[i]} * mapping.axes[i].step[part];
  }
  crew.rows = CeilDiv(tile.extent[kHeight], crew.row_lanes);
  crew.full_lanes = tile.extent[kHeight] - (crew.rows - 1) * crew.row_lanes;
  crew.position_step = crew.row_lanes * mapping.axes[kHeight].step[part];
  crew.offset_step = crew.row_lanes * tile.row_pitch;
  crew.index_step = crew.row_lanes * crew.stride[kHeight];
  return crew;
}

Task MakeTask(const Mapping& mapping, const Tiling& tiling) {
  Task task = {mapping, tiling};
  for (const Part part : {kHalo, kCenter}) {
    task.crews[part] = CrewFor(mapping, tiling, part);
    task.blocks[part] = Divisor(tiling.parts[part].blocks);
  }
  const TileLayout& halo = tiling.parts[kHalo];
  const int pitches[] = {halo.plane_pitch, halo.row_pitch, kChunkBytes};
  for (int i = 0; i < 3; ++i) {
    const Axis& axis = mapping.axes[i];
    task.tiles_along[i] = Divisor(tiling.tiles_along[i]);
    task.dilation_phases[i] = Divisor(axis.dilation_phases);
    task.phases[i] = Divisor(axis.phases);
    if (mapping.sums == kHalo) {
      task.own_offset -= axis.origin / axis.step[kHalo] * pitches[i];
    }
  }
  task.strips = Divisor(tiling.config.strips);
  task.halo_width = Divisor(mapping.tensors[kHalo].group_width);
  task.center_width = Divisor(mapping.tensors[kCenter].group_width);
  task.filter_words = Divisor(tiling.filter_words);
  task.width_taps = Divisor(mapping.axes[kWidth].taps);
  task.segments = Divisor(mapping.segments);
  task.columns = Divisor(tiling.config.columns);
  task.span = Divisor(tiling.span);
  task.data_pairs = Divisor(CeilDiv(tiling.data_terms, 2));
  task.gradient_pairs = Divisor(CeilDiv(tiling.gradient_terms, 2));
  task.tap_columns = mapping.tap_columns();
  return task;
}

Status Run(const ConvProblem& problem, Task task, const ConvBuffers& buffers,
           const ConvLaunch& launch) {
  const Mapping& mapping = task.mapping;
  const Tiling& tiling = task.tiling;
  task.inputs = {buffers.side(mapping.halo_side),
                 mapping.halo_side == Side::kX ? buffers.y : buffers.x};
  task.filter = buffers.w;
  task.epilogue = {problem, buffers};
  task.partials = reinterpret_cast<float*>(launch.workspace);
  PF_RETURN_IF_ERROR(
      LaunchEarly(KernelFor(problem.type, mapping.column_taps),
                  {dim3(tiling.slabs, mapping.phases(), tiling.workers),
                   dim3(tiling.config.warps * kWarpSize),
                   static_cast<size_t>(tiling.shared_bytes)},
                  launch.stream, task));
  if (!problem.wgrad) return OkStatus();
  return ReduceGradients(problem,
                         {task.partials, tiling.workers, tiling.part_floats},
                         {task.partials + tiling.workers * tiling.part_floats,
                          tiling.workers * mapping.phases(), tiling.sum_floats},
                         buffers, launch.stream);
}

}  // namespace

ConvPlan MakePlan(const ConvProblem& problem, const Mapping& mapping,
                  const Tiling& tiling) {
  return {tiling.workspace_bytes,
          [problem, task = MakeTask(mapping, tiling)](
              const ConvBuffers& buffers, const ConvLaunch& launch) {
            return Run(problem, task, buffers, launch);
          }};
}

}  // namespace portafilter::narrow_groups
