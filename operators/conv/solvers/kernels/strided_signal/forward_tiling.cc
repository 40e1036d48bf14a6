#include "operators/conv/solvers/kernels/strided_signal/forward_tiling.h"

#include <algorithm>

namespace portafilter::strided_signal {

std::vector<Tiling> RankForwardTilings(const ConvRequest& request) {
  constexpr double kFilterStoreClocks = 30;
  const ConvGeometry& g = request.problem.geometry;
  const auto taps = static_cast<int>(g.taps());
  const int64_t row_tiles = CeilDiv(g.width().out, Margins::Of(taps).outputs());
  const auto stages = static_cast<int>(CeilDiv(g.channels, kStageChannels));
  const int multiprocessors = request.gpu.multiprocessors;
  std::vector<Tiling> tilings;
  for (const int filters : {kTileSide, kWideFilters}) {
    if (filters == kWideFilters && taps == kMostDataTaps) continue;
    const int64_t filter_tiles = CeilDiv(g.filters, filters);
    const int64_t tiles = g.batch * row_tiles * filter_tiles;
    const RingMemory ring = RingMemory::Fit(
        request.gpu,
        2 * kStageChannels * (kTileBoxes * kRowValues + taps * filters), 0);
    if (tiles > INT32_MAX / 2 || ring.stages < 2) continue;
    const double tile_clocks =
        stages *
            StageClocks(int64_t{taps} * kStageChannels * kTileOutputs * filters,
                        ring) +
        kFilterStoreClocks * filters;
    tilings.push_back(
        {.data = {.tile_channels = filters,
                  .channel_tiles = static_cast<int>(filter_tiles),
                  .row_tiles = static_cast<int>(row_tiles),
                  .tiles = static_cast<int>(tiles),
                  .stages = stages,
                  .grid = std::min(static_cast<int>(tiles), multiprocessors),
                  .ring = ring},
         .clocks = tile_clocks *
                   static_cast<double>(CeilDiv(tiles, multiprocessors))});
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::clocks);
  return tilings;
}

}  // namespace portafilter::strided_signal
