#include "operators/conv/solvers/kernels/strided_signal/forward_tiling.h"

#include <algorithm>

namespace portafilter::strided_signal {

std::vector<Tiling> RankForwardTilings(const ConvRequest& request) {
  constexpr double kFilterStoreClocks = 30;
  const ConvGeometry& g = request.problem.geometry;
  const auto taps = static_cast<int>(g.taps());
  const int64_t row_tiles = CeilDiv(g.width().out, Margins::Of(taps).outputs());
  std::vector<Tiling> tilings;
  for (const int filters : {kTileSide, kWideFilters}) {
    if (filters == kWideFilters && taps == kMostDataTaps) continue;
    const int64_t tiles = g.batch * row_tiles * CeilDiv(g.filters, filters);
    const RingMemory ring = RingMemory::Fit(
        request.gpu,
        2 * kStageChannels * (kTileBoxes * kRowValues + taps * filters), 0);
    if (tiles > INT32_MAX / 2 || ring.stages < 2) continue;
    const double tile_clocks =
        static_cast<double>(CeilDiv(g.channels, kStageChannels)) *
            StageClocks(int64_t{taps} * kStageChannels * kTileOutputs * filters,
                        ring) +
        kFilterStoreClocks * filters;
    tilings.push_back(
        {.filters = filters,
         .multiprocessors = request.gpu.multiprocessors,
         .data = {.row_tiles = static_cast<int>(row_tiles),
                  .tiles = static_cast<int>(tiles),
                  .ring = ring},
         .clocks = tile_clocks * static_cast<double>(CeilDiv(
                                     tiles, request.gpu.multiprocessors))});
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::clocks);
  return tilings;
}

}  // namespace portafilter::strided_signal
