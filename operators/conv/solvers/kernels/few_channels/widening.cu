// Chooses tiles for WidenKernel, and launches it.
#include <algorithm>
#include <vector>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/kernels/few_channels/passes.h"
#include "operators/conv/solvers/kernels/few_channels/widening_kernel.h"

namespace portafilter::few_channels::widening {
namespace {

template <typename T>
void AddPlan(const ConvRequest& request, const Layer& layer, int filters,
             int positions, std::vector<NamedPlan>& plans) {
  const ConvProblem& problem = request.problem;
  const Windows windows = Windows::Choose(
      layer, positions, std::min(positions, kWarps * kWarpPositions));
  const int steps = CeilDiv(windows.terms(), kWordsPerStep);
  const bool whole = layer.planar ? layer.width.wide % 2 == 0
                                  : layer.filters % kPerVector<T> == 0;
  const bool staged = !whole || !layer.aligned || problem.residual ||
                      !IsClamp(problem.activation);
  const size_t filter_bytes = size_t{4} * kWordsPerStep * steps * filters;
  const size_t shared_bytes =
      filter_bytes + sizeof(int2) * 4 * (steps + 1) + windows.bytes() +
      sizeof(float) * (filters + (staged ? kWarps * StageWords(filters) : 0));
  const int resident = ResidentBlocks(request.gpu, shared_bytes,
                                      BlocksPerMultiprocessor(filters));
  if (resident == 0) return;
  const int filter_blocks = CeilDiv(layer.filters, filters);
  const int blocks =
      std::clamp(resident * request.gpu.multiprocessors / filter_blocks, 1,
                 windows.tiles());
  const LaunchShape shape = {dim3(blocks, filter_blocks), kThreads,
                             shared_bytes};
  const size_t packed_bytes = filter_blocks * filter_bytes;
  const auto pack = [=](const ConvBuffers& buffers, std::byte* packed,
                        Stream stream) {
    return LaunchForEachIndex(
        packed_bytes / 4, stream,
        PackFilters<T>{layer, windows, steps, filters,
                       static_cast<const T*>(buffers.w),
                       reinterpret_cast<uint32_t*>(packed)});
  };
  const auto run = [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
    // An early start was measured to slow float32 stems.
    return Launch(
        filters == 64 ? WidenKernel<T, 64> : WidenKernel<T, 32>, shape,
        launch.stream,
        Task<T>{
            layer,
            windows,
            steps,
            staged,
            static_cast<const T*>(buffers.side(layer.thin_side())),
            reinterpret_cast<const uint4*>(launch.packed),
            {layer, windows, steps, filters, static_cast<const T*>(buffers.w)},
            Epilogue(problem, buffers)});
  };
  // Each block packs so few sooner than another launch could.
  constexpr size_t kFewBytes = 4 << 10;
  ConvPlan plan = PlanWithPacking(packed_bytes, pack, run);
  if (filter_bytes <= kFewBytes) {
    plan.workspace_bytes = 0;
    plan.run = run;
  }
  plans.push_back({StrCat("f", filters, "p", positions), plan});
}

}  // namespace

std::vector<NamedPlan> Plans(const ConvRequest& request, const Layer& layer) {
  std::vector<NamedPlan> plans;
  DispatchWordType(request.problem.type, [&]<typename T>(T) {
    const int best = RoundUp(layer.filters, 32) % 64 == 0 ? 64 : 32;
    for (const int filters : {best, 96 - best}) {
      if (filters == 64 && layer.filters <= 32) continue;
      for (const int positions : {256, 512, 1024}) {
        AddPlan<T>(request, layer, filters, positions, plans);
      }
    }
    if (plans.empty()) AddPlan<T>(request, layer, 32, kWarpPositions, plans);
  });
  return plans;
}

}  // namespace portafilter::few_channels::widening
