// Chooses tiles for ThinKernel, and launches it.
#include <algorithm>
#include <utility>
#include <vector>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/kernels/few_channels/passes.h"
#include "operators/conv/solvers/kernels/few_channels/thinning_kernel.h"

namespace portafilter::few_channels::thinning {
namespace {

StridePhases PhasesOf(const Layer::Axis& axis) {
  return {
      {axis.thin, axis.wide, axis.kernel, axis.stride, axis.dilation, axis.pad},
      0};
}

// Taps down come in groups of 3 or 4, whichever adds fewer zeros.
StridePhases AxisDown(const Layer& layer) {
  StridePhases axis = PhasesOf(layer.height);
  axis.span = std::min(RoundUp(axis.span, 3), RoundUp(axis.span, 4));
  return axis;
}

struct Tiling {
  int warps_down, warps_across;
};

// The three that load and compute least.
std::vector<Tiling> BestTilings(const Layer& layer) {
  const StridePhases down = AxisDown(layer);
  const StridePhases across = PhasesOf(layer.width);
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
    const int margin = across.span - 1 + (layer.planar ? 12 : 0);
    costs.emplace_back(
        (1.0 * rows * columns + (rows + down.span - 1.0) * (columns + margin)) *
            CeilDiv(down.macropixels, rows) *
            CeilDiv(across.macropixels, columns),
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
  const Macropixel macropixel(layer);
  const StridePhases down = AxisDown(layer);
  const StridePhases across = PhasesOf(layer.width);
  const int steps = CeilDiv(layer.filters, kWordsPerStep * kPerWord<T>);
  const int output_blocks = CeilDiv(macropixel.size, kOutputs);
  const int64_t packed_bytes = int64_t{output_blocks} * steps * down.span *
                               across.span * kWarpSize * sizeof(uint4);
  if (packed_bytes > kMostPackedBytes) return;

  const int rows = tiling.warps_down * kRows;
  const int columns = tiling.warps_across * kColumns;
  const Sources sources(layer, rows + down.span - 1, columns + across.span - 1,
                        across.first, 2 / buffers);
  const dim3 block(kWarpSize, tiling.warps_across, tiling.warps_down);
  const size_t shared_bytes =
      4 * std::max<size_t>(size_t{1} * buffers * sources.words(),
                           block.y * block.z * kOutputs * kStagePitch);
  const int tiles_down = CeilDiv(down.macropixels, rows);
  const int tiles_across = CeilDiv(across.macropixels, columns);
  const int64_t blocks =
      layer.batch * tiles_down * tiles_across * output_blocks;
  if (shared_bytes > request.gpu.max_shared_bytes || blocks > INT32_MAX) return;

  void (*const kernels[2][2])(Task<T>) = {
      {ThinKernel<T, 3, false>, ThinKernel<T, 3, true>},
      {ThinKernel<T, 4, false>, ThinKernel<T, 4, true>}};
  const auto kernel = kernels[down.span % 4 == 0][sources.in_planes()];
  const auto pack = [=](const ConvBuffers& tensors, std::byte* packed,
                        Stream stream) {
    return LaunchForEachIndex(
        packed_bytes / 4, stream,
        PackMacropixelFilters<T>{layer, macropixel, down, across, steps,
                                 static_cast<const T*>(tensors.w),
                                 reinterpret_cast<uint32_t*>(packed)});
  };
  const auto run = [=](const ConvBuffers& tensors, const ConvLaunch& launch) {
    return LaunchEarly(
        kernel, {static_cast<unsigned>(blocks), block, shared_bytes},
        launch.stream,
        Task<T>{layer, macropixel, down, across, sources, steps, buffers,
                Divisor(output_blocks), Divisor(tiles_across),
                Divisor(tiles_down),
                static_cast<const T*>(tensors.side(layer.wide_side())),
                reinterpret_cast<const uint4*>(launch.packed),
                Epilogue(problem, tensors)});
  };
  plans.push_back({StrCat(rows, "x", columns, "b", buffers),
                   PlanWithPacking(packed_bytes, pack, run)});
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
