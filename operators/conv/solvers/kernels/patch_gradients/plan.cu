#include <algorithm>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/common/statistics.h"
#include "operators/conv/solvers/kernels/patch_gradients/kernel.h"

namespace portafilter::patch_gradients {
namespace {

BoxShape WindowsOf(const Layer& layer, const Layer::Matrix& matrix,
                   const Tiling& tiling) {
  return BoxShape::Dense(
      {matrix.run, layer.width, matrix.height, matrix.depth * layer.height,
       layer.planes},
      {kBlock, tiling.tile_width, 1, 1, kBlock / tiling.tile_width});
}

Task::Matrix Describe(const Layer::Matrix& matrix) {
  return {.run_blocks = Divisor(matrix.run_blocks()),
          .height = Divisor(matrix.height),
          .run = matrix.run,
          .runs = matrix.depth * matrix.height};
}

template <typename T>
auto KernelFor(const Layer& layer) {
  using enum Mode;
  if (layer.mode == kForward) {
    return layer.writes_x ? PatchStatisticsKernel<T, true>
                          : PatchStatisticsKernel<T, false>;
  }
  if (layer.mode == kNormGradients) {
    return PatchGradientsKernel<T, true, kNormGradients>;
  }
  return layer.writes_x ? PatchGradientsKernel<T, true, kGradients>
                        : PatchGradientsKernel<T, false, kGradients>;
}

// Each tap of X's columns is one more row.
PartialStatistics StatisticsOf(const ConvProblem& problem, const Layer& layer,
                               const Tiling& tiling) {
  return {problem, tiling.parts * layer.partial_statistics() /
                       problem.layout(problem.writes).channels};
}

// The partial statistics follow them in the workspace.
size_t BytesOfGradients(const ConvProblem& problem, const Layer& layer,
                        const Tiling& tiling) {
  return tiling.parts * PartialGradientBytes(problem, layer);
}

Status MapTensors(const ConvProblem& problem, const Layer& layer,
                  const Tiling& tiling, const ConvBuffers& buffers,
                  Task& task) {
  PF_RETURN_IF_ERROR(EncodeTensorMap(buffers.at(problem.input()),
                                     WindowsOf(layer, layer.source(), tiling),
                                     task.source_map));
  const BoxShape target = WindowsOf(layer, layer.target(), tiling);
  // A sum is the first step.
  const ConvTensor images[kMostImages] = {
      TensorOf(problem.writes), problem.correlated(), OperandAfter(0)};
  for (int i = 0; i < layer.images; ++i) {
    PF_RETURN_IF_ERROR(
        EncodeTensorMap(buffers.at(images[i]), target, task.image_maps[i]));
  }
  PF_RETURN_IF_ERROR(EncodeTensorMap(buffers.out, target, task.out_map));
  return EncodeTensorMap(
      buffers.w,
      BoxShape::Dense(
          {layer.x.run, layer.x.depth * layer.x.height, layer.y.run, 1, 1},
          {kBlock, 1, kBlock, 1, 1}),
      task.filter_map);
}

Status Run(const ConvProblem& problem, const Layer& layer, const Tiling& tiling,
           const ConvBuffers& buffers, const ConvLaunch& launch) {
  const PartialStatistics statistics = StatisticsOf(problem, layer, tiling);
  std::byte* const of_statistics =
      launch.workspace + BytesOfGradients(problem, layer, tiling);
  const int64_t weights = problem.geometry.w_size();
  Task task = {.source = Describe(layer.source()),
               .target = Describe(layer.target()),
               .images = layer.images,
               .ring = SoleRing(tiling.ring),
               .source_blocks = Divisor(layer.source().blocks()),
               .slices = Divisor(tiling.slices),
               .target_blocks = tiling.target_blocks,
               .tile_width = Divisor(tiling.tile_width),
               .tiles_across = Divisor(CeilDiv(layer.width, tiling.tile_width)),
               .height = Divisor(layer.height),
               .tiles = tiling.tiles,
               .parts = tiling.parts,
               .partials = reinterpret_cast<float*>(launch.workspace),
               .partial_statistics = statistics.Place(buffers, of_statistics),
               .slope = Slope()};
  if (const auto slope = problem.FindAfter(ConvStep::kSlope)) {
    task.slope = Slope(problem.after[*slope].activation);
  }
  if (problem.has_bias_gradient()) {
    task.bias_partials = task.partials + tiling.parts * weights;
  }
  PF_RETURN_IF_ERROR(MapTensors(problem, layer, tiling, buffers, task));
  PF_RETURN_IF_ERROR(LaunchEarly(
      problem.type == DataType::kFloat16 ? KernelFor<Half>(layer)
                                         : KernelFor<BFloat16>(layer),
      {static_cast<unsigned>(tiling.slices * tiling.parts), kThreads,
       tiling.ring.bytes()},
      launch.stream, task));
  PF_RETURN_IF_ERROR(statistics.Sum(buffers, of_statistics, launch.stream));
  if (!problem.wgrad) return OkStatus();
  // Each tap of X's columns is one more part of db.
  const int64_t channels = problem.layout(Opposite(problem.writes)).channels;
  return ReduceGradients(
      problem, {task.partials, tiling.parts, weights},
      {task.bias_partials, tiling.parts * layer.source().columns() / channels,
       channels},
      buffers, launch.stream);
}

}  // namespace

StatusOr<ConvPlan> MakePlan(const ConvProblem& problem, const Tiling& tiling) {
  const Layer layer = Layer::Of(problem);
  return ConvPlan{BytesOfGradients(problem, layer, tiling) +
                      StatisticsOf(problem, layer, tiling).bytes(),
                  [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
                    return Run(problem, layer, tiling, buffers, launch);
                  }};
}

}  // namespace portafilter::patch_gradients
