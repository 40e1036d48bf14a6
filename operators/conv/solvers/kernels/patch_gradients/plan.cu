#include <algorithm>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/kernels/patch_gradients/kernel.h"

namespace portafilter::patch_gradients {
namespace {

// For boxes of that many windows.
BoxShape WindowsOf(const Layer& layer, const Layer::Matrix& matrix,
                   const Tiling& tiling, int rows) {
  const int width = std::min(tiling.tile_width, rows);
  return BoxShape::Dense({matrix.run, layer.width, matrix.height,
                          matrix.depth * layer.height, layer.planes},
                         {kBlock, width, 1, 1, rows / width});
}

Task::Matrix Describe(const Layer::Matrix& matrix) {
  return {.run_blocks = Divisor(matrix.run_blocks()),
          .height = Divisor(matrix.height),
          .run = matrix.run,
          .runs = matrix.depth * matrix.height};
}

template <typename T>
auto KernelFor(const Layer& layer) {
  return layer.writes_x ? PatchGradientsKernel<T, true>
                        : PatchGradientsKernel<T, false>;
}

Status Run(const ConvProblem& problem, const Layer& layer, const Tiling& tiling,
           const ConvBuffers& buffers, const ConvLaunch& launch) {
  const int64_t weights = problem.geometry.w_size();
  Task task = {.source = Describe(layer.source()),
               .target = Describe(layer.target()),
               .ring = SoleRing(tiling.ring),
               .source_blocks = Divisor(layer.source().blocks()),
               .slices = Divisor(tiling.slices),
               .target_blocks = tiling.target_blocks,
               .tile_width = Divisor(tiling.tile_width),
               .tiles_across = Divisor(CeilDiv(layer.width, tiling.tile_width)),
               .height = Divisor(layer.height),
               .tiles = tiling.tiles,
               .parts = tiling.parts,
               .partials = reinterpret_cast<float*>(launch.workspace)};
  const Side read = Opposite(problem.writes);
  if (problem.has_bias_gradient()) {
    task.bias_partials = task.partials + tiling.parts * weights;
  }
  PF_RETURN_IF_ERROR(EncodeTensorMap(
      buffers.side(read), WindowsOf(layer, layer.source(), tiling, kBlock),
      task.source.map));
  PF_RETURN_IF_ERROR(EncodeTensorMap(
      buffers.side(problem.writes),
      WindowsOf(layer, layer.target(), tiling, kBlock), task.target.map));
  PF_RETURN_IF_ERROR(EncodeTensorMap(
      buffers.out, WindowsOf(layer, layer.target(), tiling, kWarpRows),
      task.out_map));
  PF_RETURN_IF_ERROR(EncodeTensorMap(
      buffers.w,
      BoxShape::Dense(
          {layer.x.run, layer.x.depth * layer.x.height, layer.y.run, 1, 1},
          {kBlock, 1, kBlock, 1, 1}),
      task.filter_map));
  PF_RETURN_IF_ERROR(LaunchEarly(
      problem.type == DataType::kFloat16 ? KernelFor<Half>(layer)
                                         : KernelFor<BFloat16>(layer),
      {static_cast<unsigned>(tiling.slices * tiling.parts), kThreads,
       tiling.ring.bytes()},
      launch.stream, task));
  // Each tap of X's columns is one more part of db.
  const int64_t channels = problem.layout(read).channels;
  return ReduceGradients(
      problem, {task.partials, tiling.parts, weights},
      {task.bias_partials, tiling.parts * layer.source().columns() / channels,
       channels},
      buffers, launch.stream);
}

}  // namespace

StatusOr<ConvPlan> MakePlan(const ConvProblem& problem, const Tiling& tiling) {
  const Layer layer = Layer::Of(problem);
  return ConvPlan{tiling.parts *
                      (problem.geometry.w_size() + layer.source().columns()) *
                      sizeof(float),
                  [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
                    return Run(problem, layer, tiling, buffers, launch);
                  }};
}

}  // namespace portafilter::patch_gradients
