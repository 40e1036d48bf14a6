// Chooses tiles for FilterGradientKernel, and launches it.
#include <algorithm>
#include <vector>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/kernels/few_channels/filter_gradient_kernel.h"
#include "operators/conv/solvers/kernels/few_channels/passes.h"

namespace portafilter::few_channels::filter_gradient {
namespace {

template <typename T>
void AddPlan(const ConvRequest& request, const Layer& layer, int most_positions,
             std::vector<NamedPlan>& plans) {
  const ConvProblem& problem = request.problem;
  const Windows windows =
      Windows::Choose(layer, most_positions, most_positions / 2);
  const int positions = RoundUp(windows.positions(), kStepPositions<T>);
  const int pitch = layer.planar ? positions + kPerVector<T> : kRowPitch;
  const int tile_values = pitch * (layer.planar ? kFilters : positions);
  const size_t shared_bytes =
      std::max(tile_values * sizeof(T) + windows.bytes(),
               kWarps * kStageWords * sizeof(float));
  const int resident =
      ResidentBlocks(request.gpu, shared_bytes, kBlocksPerMultiprocessor);
  if (resident == 0) return;

  const int strips = CeilDiv(windows.terms(), kStripTerms<T>);
  int strip_shift = 0;
  while (1 << strip_shift < std::min(CeilDiv(strips, kStrips), kWarps)) {
    ++strip_shift;
  }
  dim3 grid(1, CeilDiv(layer.filters, kFilters),
            CeilDiv(strips, kStrips << strip_shift));
  const int64_t w_size = problem.geometry.w_size();
  const size_t part_bytes =
      (w_size + kSumParts * layer.filters) * sizeof(float);
  grid.x = std::max<size_t>(
      1, std::min<size_t>(
             {resident * request.gpu.multiprocessors / (grid.y * grid.z),
              static_cast<size_t>(windows.tiles()),
              request.policy.effective_limit() / part_bytes}));
  const bool vectors =
      layer.aligned &&
      (layer.planar ? layer.width.wide : layer.filters) % kPerVector<T> == 0;

  const auto run = [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
    auto* partials = reinterpret_cast<float*>(launch.workspace);
    float* bias_partials =
        problem.has_bias_gradient() ? partials + grid.x * w_size : nullptr;
    PF_RETURN_IF_ERROR(LaunchEarly(
        layer.planar ? FilterGradientKernel<T, true>
                     : FilterGradientKernel<T, false>,
        {grid, kThreads, shared_bytes}, launch.stream,
        Task<T>{layer, windows, positions, pitch, tile_values, strips,
                strip_shift, vectors,
                static_cast<const T*>(buffers.side(layer.thin_side())),
                static_cast<const T*>(buffers.side(layer.wide_side())),
                partials, bias_partials}));
    return ReduceGradients(problem, {partials, grid.x, w_size},
                           {bias_partials, grid.x * kSumParts, layer.filters},
                           buffers, launch.stream);
  };
  plans.push_back({StrCat("p", most_positions), {grid.x * part_bytes, run}});
}

}  // namespace

std::vector<NamedPlan> Plans(const ConvRequest& request, const Layer& layer) {
  std::vector<NamedPlan> plans;
  DispatchWordType(request.problem.type, [&]<typename T>(T) {
    for (const int words : {128, 192, 256, 64}) {
      AddPlan<T>(request, layer, words * kPerWord<T>, plans);
    }
  });
  return plans;
}

}  // namespace portafilter::few_channels::filter_gradient
