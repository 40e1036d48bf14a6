#include "core/cuda/launch.h"
#include "operators/conv/solvers/kernels/strided_signal/forward_kernel.h"
#include "operators/conv/solvers/rewrites/staging/filters.h"

namespace portafilter::strided_signal {
namespace {

template <typename T, int kTaps>
auto KernelFor(int filters) {
  if constexpr (kTaps < kMostDataTaps) {
    if (filters == kWideFilters) return ForwardKernel<T, kTaps, kWideFilters>;
  }
  return ForwardKernel<T, kTaps, kTileSide>;
}

template <typename T>
auto KernelFor(int64_t taps, int filters) {
  if (taps == 2) return KernelFor<T, 2>(filters);
  return taps == 3 ? KernelFor<T, 3>(filters)
                   : KernelFor<T, kMostDataTaps>(filters);
}

}  // namespace

// The packed filter is W channels-last.
ConvPlan MakeForwardPlan(const ConvProblem& problem, const DataTiling& tiling) {
  ConvProblem staged = problem;
  staged.order = Order::kNhwc;
  const auto pack = [=](const ConvBuffers& buffers, std::byte* packed,
                        Stream stream) {
    return StageFilter(problem, staged, buffers.w, packed, stream);
  };
  const auto run = [=](const ConvBuffers& buffers,
                       const ConvLaunch& launch) -> Status {
    const ConvGeometry& g = problem.geometry;
    ForwardTask task = {.loop = TileLoop(tiling),
                        .filters = static_cast<int>(g.filters),
                        .length = static_cast<int>(g.width().out),
                        .epilogue = Epilogue(problem, buffers)};
    PF_RETURN_IF_ERROR(
        EncodeTensorMap(buffers.x,
                        BoxIn({g.width().in, g.channels, g.batch},
                              {kRowValues, kStageChannels, 1}),
                        task.x_map));
    PF_RETURN_IF_ERROR(
        EncodeTensorMap(launch.packed,
                        BoxIn({g.channels, g.taps(), g.filters},
                              {kStageChannels, 1, tiling.tile_channels}),
                        task.w_map));
    return LaunchEarly(
        problem.type == DataType::kFloat16
            ? KernelFor<Half>(g.taps(), tiling.tile_channels)
            : KernelFor<BFloat16>(g.taps(), tiling.tile_channels),
        ShapeOf(tiling), launch.stream, task);
  };
  return PlanWithPacking(problem.geometry.w_size() * SizeOf(problem.type), pack,
                         run);
}

}  // namespace portafilter::strided_signal
