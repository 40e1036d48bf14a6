// Chooses tiles for ThinKernel, and launches it.
#include <algorithm>
#include <utility>
#include <vector>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/few_channels/passes.h"
#include "operators/conv/solvers/few_channels/thinning_kernel.h"

namespace portafilter::few_channels::thinning {
namespace {

// Taps down come in groups of 3 or 4, whichever adds fewer zeros.
CellAxis AxisDown(const Layer& layer) {
  CellAxis axis(layer.height);
  axis.taps = std::min(RoundUp(axis.taps, 3), RoundUp(axis.taps, 4));
  return axis;
}

struct Tiling {
  int warps_down, warps_across;
};

// The three that load and compute least.
std::vector<Tiling> BestTilings(const Layer& layer) {
  const CellAxis down = AxisDown(layer);
  const CellAxis across(layer.width);
  std::vector<std::pair<double, Tiling>> costs;
  for (const Tiling tiling : {Tiling{2, 2},
                              {1, 4},
                              {4, 1},
                              {2, 4},
                              {1, 7},
                              {1, 5},
                              {2, 3},
                              {1, 3},
                              {2, 1}}) {
    const int rows = tiling.warps_down * kRows;
    const int columns = tiling.warps_across * kColumns;
    const int margin = across.taps - 1 + (layer.planar ? 12 : 0);
    costs.emplace_back(
        (1.0 * rows * columns + (rows + down.taps - 1.0) * (columns + margin)) *
            CeilDiv(down.cells, rows) * CeilDiv(across.cells, columns),
        tiling);
  }
  std::stable_sort(
      costs.begin(), costs.end(),
      [](const auto& a, const auto& b) { return a.first < b.first; });
  return {costs[0].second, costs[1].second, costs[2].second};
}

template <typename T>
void AddPlan(const ConvRequest& request, const Layer& layer, Tiling tiling,
             int buffers, std::vector<NamedPlan>& plans) {
  constexpr int64_t kMostPackedBytes = 16 << 20;
  const ConvProblem& problem = request.problem;
  const Cell cell(layer);
  const CellAxis down = AxisDown(layer);
  const CellAxis across(layer.width);
  const int steps = CeilDiv(layer.filters, kWordsPerStep * kPerWord<T>);
  const int output_blocks = CeilDiv(cell.size, kOutputs);
  const int64_t packed_bytes = int64_t{output_blocks} * steps * down.taps *
                               across.taps * kWarpSize * sizeof(uint4);
  if (packed_bytes > kMostPackedBytes) return;

  const int rows = tiling.warps_down * kRows;
  const int columns = tiling.warps_across * kColumns;
  const Sources sources(layer, rows + down.taps - 1, columns + across.taps - 1,
                        across.first, 2 / buffers);
  const dim3 block(kWarpSize, tiling.warps_across, tiling.warps_down);
  const size_t shared_bytes =
      4 * std::max<size_t>(size_t{1} * buffers * sources.words(),
                           block.y * block.z * kOutputs * kStagePitch);
  const int tiles_down = CeilDiv(down.cells, rows);
  const int tiles_across = CeilDiv(across.cells, columns);
  const int64_t blocks =
      layer.batch * tiles_down * tiles_across * output_blocks;
  if (shared_bytes > request.gpu.max_shared_bytes || blocks > INT32_MAX) return;

  void (*const kernels[2][2])(Task<T>) = {
      {ThinKernel<T, 3, false>, ThinKernel<T, 3, true>},
      {ThinKernel<T, 4, false>, ThinKernel<T, 4, true>}};
  const auto kernel = kernels[down.taps % 4 == 0][sources.in_planes()];
  const auto run = [=](const ConvBuffers& tensors, const ConvLaunch& launch) {
    PF_RETURN_IF_ERROR(LaunchForEachIndex(
        packed_bytes / 4, launch.stream,
        PackCellFilters<T>{layer, cell, down, across, steps,
                           static_cast<const T*>(tensors.w),
                           reinterpret_cast<uint32_t*>(launch.workspace)}));
    return Launch(
        kernel, {static_cast<unsigned>(blocks), block, shared_bytes},
        launch.stream,
        Task<T>{layer, cell, down, across, sources, steps, buffers,
                Divisor(output_blocks), Divisor(tiles_across),
                Divisor(tiles_down), problem.activation,
                static_cast<const T*>(tensors.side(layer.wide_side())),
                reinterpret_cast<const uint4*>(launch.workspace),
                static_cast<const T*>(problem.bias ? tensors.bias : nullptr),
                static_cast<const T*>(problem.residual ? tensors.residual
                                                       : nullptr),
                static_cast<T*>(tensors.out)});
  };
  plans.push_back({StrCat(rows, "x", columns, "b", buffers),
                   {static_cast<size_t>(packed_bytes), run}});
}

}  // namespace

std::vector<NamedPlan> Plans(const ConvRequest& request, const Layer& layer) {
  std::vector<NamedPlan> plans;
  DispatchWordType(request.problem.type, [&]<typename T>(T) {
    for (const Tiling tiling : BestTilings(layer)) {
      AddPlan<T>(request, layer, tiling, layer.planar ? 2 : 1, plans);
      AddPlan<T>(request, layer, tiling, layer.planar ? 1 : 2, plans);
    }
  });
  return plans;
}

}  // namespace portafilter::few_channels::thinning
