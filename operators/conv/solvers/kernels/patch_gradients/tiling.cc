#include "operators/conv/solvers/kernels/patch_gradients/tiling.h"

#include <algorithm>
#include <utility>

namespace portafilter::patch_gradients {
namespace {

Mode ModeOf(const ConvProblem& problem) {
  if (!problem.wgrad) return Mode::kForward;
  return problem.statistics ? Mode::kNormGradients : Mode::kGradients;
}

int ImagesOf(const ConvProblem& problem) {
  if (!problem.wgrad) return 0;
  if (problem.FindAfter(ConvStep::kAdd)) return kAddendImage + 1;
  return (problem.statistics ? kCorrelatedImage : kInputImage) + 1;
}

int64_t TilesOf(const Layer& layer, int tile_width) {
  return CeilDiv(layer.width, tile_width) * layer.height *
         CeilDiv(layer.planes, kBlock / tile_width);
}

double EstimateClocks(const Layer& layer, const Tiling& tiling, int waves) {
  constexpr double kProductClocks = 150;  // Of dW or the data pass.
  constexpr double kStoreClocks = 450;
  constexpr double kCacheBytesPerClock = 36;
  constexpr double kLatency = 1650;
  constexpr double kSumBytesPerClock = 8;  // Stored, and read again.
  const bool is_forward = layer.mode == Mode::kForward;
  const int products = layer.source().blocks() * tiling.target_blocks;
  const double load = tiling.ring.stage_bytes / kCacheBytesPerClock;
  const double data_pass =
      products * kProductClocks +
      tiling.target_blocks * kStoreClocks * std::max(layer.images, 1);
  const double tile =
      std::max({products * kProductClocks * (is_forward ? 1 : 2),
                data_pass / DataGroups(layer.mode),
                load + tiling.target_blocks * kBlockBytes / kCacheBytesPerClock,
                (load + kLatency) / (tiling.ring.stages - 1)});
  const double once =
      products * kBlockBytes *
      (is_forward ? 1 / kCacheBytesPerClock : 2 / kSumBytesPerClock);
  return waves *
         (static_cast<double>(CeilDiv(tiling.tiles, tiling.parts)) * tile +
          load + kLatency + once);
}

}  // namespace

Layer Layer::Of(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  Layer layer = {.x = {static_cast<int>(g.channels * g.width().kernel),
                       static_cast<int>(g.depth().kernel),
                       static_cast<int>(g.height().kernel)},
                 .y = {static_cast<int>(g.filters)},
                 .writes_x = problem.dgrad(),
                 .mode = ModeOf(problem),
                 .images = ImagesOf(problem),
                 .planes = static_cast<int>(g.batch * g.depth().out),
                 .height = static_cast<int>(g.height().out),
                 .width = static_cast<int>(g.width().out)};
  if (layer.x.depth > 1) return layer;
  layer.planes *= std::exchange(layer.height, 1);
  if (layer.x.height == 1) layer.width *= std::exchange(layer.planes, 1);
  return layer;
}

size_t PartialGradientBytes(const ConvProblem& problem, const Layer& layer) {
  if (!problem.wgrad) return 0;
  return (problem.geometry.w_size() + layer.source().columns()) * sizeof(float);
}

std::vector<Tiling> RankTilings(const ConvRequest& request) {
  const Layer layer = Layer::Of(request.problem);
  const int source_blocks = layer.source().blocks();
  const int all_blocks = layer.target().blocks();
  int tile_width = kBlock;
  for (int width = kBlock / 2; width > 0; width /= 2) {
    if (TilesOf(layer, width) < TilesOf(layer, tile_width)) tile_width = width;
  }
  const size_t part_bytes =
      PartialGradientBytes(request.problem, layer) +
      (request.problem.statistics
           ? 2 * sizeof(float) * layer.partial_statistics()
           : 0);
  const int most_blocks = std::min(
      request.problem.statistics ? kMostSummedBlocks : kMostProducts,
      request.problem.wgrad ? kMostProducts / source_blocks : all_blocks);
  const int multiprocessors = request.gpu.multiprocessors;
  std::vector<Tiling> tilings;
  for (int blocks = 1; blocks <= most_blocks; ++blocks) {
    if (EvenSide(all_blocks, blocks) != blocks) continue;
    Tiling tiling = {
        .target_blocks = blocks,
        .tile_width = tile_width,
        .tiles = static_cast<int>(TilesOf(layer, tile_width)),
        .slices = CeilDiv(all_blocks, blocks),
        .ring = RingMemory::Fit(
            request.gpu, (source_blocks + layer.images * blocks) * kBlockBytes,
            (source_blocks * blocks + ResultBuffers(layer.mode)) *
                kBlockBytes)};
    if (tiling.ring.stages < 2) continue;
    tiling.parts = static_cast<int>(std::clamp<size_t>(
        request.policy.effective_limit() / part_bytes, 1,
        std::clamp(multiprocessors / tiling.slices, 1, tiling.tiles)));
    tiling.clocks =
        EstimateClocks(layer, tiling, CeilDiv(tiling.slices, multiprocessors));
    tilings.push_back(tiling);
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::clocks);
  return tilings;
}

}  // namespace portafilter::patch_gradients
