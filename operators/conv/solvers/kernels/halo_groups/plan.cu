#include <memory>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/common/statistics.h"
#include "operators/conv/solvers/kernels/halo_groups/kernel.h"

namespace portafilter::halo_groups {
namespace {

using Kernel = void (*)(Task);

template <typename T, bool kGradients>
Kernel KernelFor(const Layer& layer) {
  if (layer.taps == 7) return HaloGroupsKernel<T, 7, 1, kGradients>;
  if (layer.taps == 5) return HaloGroupsKernel<T, 5, 1, kGradients>;
  if (layer.span() == 4) return HaloGroupsKernel<T, 3, 4, kGradients>;
  if (layer.span() == 2) return HaloGroupsKernel<T, 3, 2, kGradients>;
  return HaloGroupsKernel<T, 3, 1, kGradients>;
}

Kernel KernelFor(const ConvProblem& problem, const Layer& layer) {
  return DispatchAmong<Half, BFloat16>(problem.type, [&]<typename T>(T) {
    return problem.wgrad ? KernelFor<T, true>(layer)
                         : KernelFor<T, false>(layer);
  });
}

// It has no addresses yet.
Task Describe(const ConvProblem& problem, const Tiling& tiling) {
  const Layer layer = Layer::Of(problem);
  const int halo_bytes = tiling.halo_bytes(layer.taps);
  return {
      .ring = SoleRing(tiling.ring),
      .layer = layer,
      .data_pass = problem.has_data_pass(),
      .wgrad = problem.wgrad,
      .slabs = Divisor(tiling.slabs),
      .tiles_across = Divisor(tiling.tiles_across),
      .tiles_down = Divisor(tiling.tiles_down),
      .tiles = tiling.tiles,
      .parts = tiling.parts,
      .vectors = Divisor(tiling.channels / kVectorChannels),
      .strips = Divisor(tiling.strips),
      .columns = Divisor(tiling.columns),
      .samples = tiling.samples,
      .last_strip = tiling.samples * tiling.strips * tiling.columns - 1,
      .units = tiling.units(),
      .row_bytes = tiling.row_bytes(),
      .halo_bytes = halo_bytes,
      .center_bytes = tiling.center_bytes(),
      .center_start = static_cast<int>(RoundUp(halo_bytes, kStageAlignment)),
      .halo_pitch = (tiling.columns + layer.taps - 1) * tiling.row_bytes(),
      .center_pitch = tiling.columns * tiling.row_bytes(),
      .halo_rows = tiling.rows() + layer.taps - 1,
      .sums_halo = problem.sums == layer.halo};
}

Status MapTensors(const Tiling& tiling, const ConvBuffers& buffers,
                  Task& task) {
  const Layer& layer = task.layer;
  PF_RETURN_IF_ERROR(EncodeTensorMap(
      buffers.side(layer.halo),
      BoxShape::Dense({layer.channels, layer.columns.halo, layer.rows.halo,
                       layer.samples, 1},
                      {tiling.channels, tiling.columns + layer.taps - 1,
                       task.halo_rows, tiling.samples, 1}),
      task.halo_map));
  const BoxShape center = BoxShape::Dense(
      {layer.channels, layer.columns.center, layer.rows.center, layer.samples,
       1},
      {tiling.channels, tiling.columns, tiling.rows(), tiling.samples, 1});
  if (task.wgrad) {
    PF_RETURN_IF_ERROR(EncodeTensorMap(buffers.side(Opposite(layer.halo)),
                                       center, task.center_map));
  }
  return task.data_pass ? EncodeTensorMap(buffers.out, center, task.out_map)
                        : OkStatus();
}

}  // namespace

StatusOr<ConvPlan> MakePlan(const ConvProblem& problem, const Tiling& tiling) {
  const ConvGeometry& g = problem.geometry;
  const auto described = std::make_shared<Task>(Describe(problem, tiling));
  const Kernel kernel = KernelFor(problem, described->layer);
  const PartialStatistics statistics(
      problem,
      int64_t{tiling.tiles_down} * tiling.tiles_across * tiling.shares());
  const int64_t lines = problem.wgrad ? tiling.parts * tiling.shares() : 0;
  return ConvPlan{
      statistics.bytes() + lines * (g.w_size() + g.channels) * sizeof(float),
      [=](const ConvBuffers& buffers, const ConvLaunch& launch) -> Status {
        const int64_t weights = problem.geometry.w_size();
        Task task = *described;
        PF_RETURN_IF_ERROR(MapTensors(tiling, buffers, task));
        task.filter = static_cast<const uint16_t*>(buffers.w);
        task.epilogue = {problem, buffers};
        task.partial_statistics = statistics.Place(buffers, launch.workspace);
        task.partials = reinterpret_cast<float*>(launch.workspace);
        if (problem.has_bias_gradient()) {
          task.bias_partials = task.partials + lines * weights;
        }
        PF_RETURN_IF_ERROR(
            LaunchEarly(kernel,
                        {static_cast<unsigned>(tiling.slabs * tiling.parts),
                         kThreads, tiling.ring.bytes()},
                        launch.stream, task));
        if (!problem.wgrad) {
          return statistics.Sum(buffers, launch.workspace, launch.stream);
        }
        return ReduceGradients(problem, {task.partials, lines, weights},
                               {task.bias_partials, lines, task.layer.channels},
                               buffers, launch.stream);
      }};
}

}  // namespace portafilter::halo_groups
