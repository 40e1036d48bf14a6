#include "operators/conv/solvers/kernels/strided_signal/tiling.h"

#include <algorithm>
#include <optional>

namespace portafilter::strided_signal {
namespace {

double EstimateClocks(const ConvRequest& request, const FilterTiling& tiling,
                      const DataTiling& data) {
  constexpr double kMemoryBytesPerClock = 11;
  constexpr double kTapStoreClocks = 4000;
  constexpr double kTileStoreClocks = 4000;
  const ConvProblem& problem = request.problem;
  const ConvGeometry& g = problem.geometry;
  const int multiprocessors = request.gpu.multiprocessors;
  // A slice with only some of the taps fills no sector of dW.
  const double scatter = tiling.taps < g.taps() ? 3 : 1;
  const int stretch = tiling.x_boxes * kBoxPairs;
  double clocks =
      CeilDiv(tiling.slices * tiling.parts, multiprocessors) *
      (CeilDiv(tiling.stretches, tiling.parts) *
           StageClocks(int64_t{kTileSide} * kTileSide * tiling.taps * stretch,
                       tiling.ring) +
       scatter * tiling.taps * kTapStoreClocks);
  int64_t copied = 2 * g.y_size();
  if (tiling.parts > 1) copied += int64_t{4} * tiling.parts * g.w_size();
  if (problem.dgrad()) {
    copied += 2 * g.w_size();
    clocks += CeilDiv(data.tiles, multiprocessors) *
              (data.stages * StageClocks(g.taps() * kTileSide * kTilePairs *
                                             kStageFilters,
                                         data.ring) +
               kTileStoreClocks);
  }
  return clocks +
         BytesOf(problem, copied) / kMemoryBytesPerClock / multiprocessors;
}

// As many as leave room for the copy of Y and its sums.
int64_t PartsThatFit(const ConvRequest& request) {
  const size_t limit = request.policy.effective_limit();
  const size_t copy = BytesOfCopy(request.problem.geometry);
  const size_t room = limit - std::min(limit, copy + copy / 8);
  return static_cast<int64_t>(
      room / (request.problem.geometry.w_size() * sizeof(float)));
}

// The positions of Y that those taps meet at that many pairs.
int64_t RowsOfY(const ConvAxis& axis, int64_t taps, int pairs) {
  return pairs + CeilDiv((taps - 1) * axis.dilation, kStride);
}

std::optional<DataTiling> TileDataPass(const ConvRequest& request) {
  if (!request.problem.dgrad()) return DataTiling();
  const ConvGeometry& g = request.problem.geometry;
  const int64_t y_rows = RowsOfY(g.width(), g.taps(), kTilePairs);
  const int64_t row_tiles = CeilDiv(g.width().in, kStride * kTilePairs);
  const int64_t channel_tiles = CeilDiv(g.channels, kTileSide);
  const int64_t tiles = g.batch * row_tiles * channel_tiles;
  if (y_rows > kMostBoxSide || tiles > INT32_MAX / 2) return std::nullopt;
  const int64_t stage_bytes =
      2 * g.taps() * kWBoxBytes +
      RoundUp(y_rows * 2 * kStageFilters, kStageAlignment);
  return DataTiling{
      .channel_tiles = static_cast<int>(channel_tiles),
      .row_tiles = static_cast<int>(row_tiles),
      .tiles = static_cast<int>(tiles),
      .stages = static_cast<int>(CeilDiv(g.filters, kStageFilters)),
      .y_rows = static_cast<int>(y_rows),
      .grid = std::min(static_cast<int>(tiles), request.gpu.multiprocessors),
      .ring = RingMemory::Fit(request.gpu, static_cast<int>(stage_bytes), 0)};
}

}  // namespace

double StageClocks(int64_t multiply_adds, const RingMemory& ring) {
  constexpr double kMultiplyAddsPerClock = 4096;
  constexpr double kWaitClocks = 60;
  constexpr double kCacheBytesPerClock = 36;
  return kWaitClocks +
         std::max(static_cast<double>(multiply_adds) / kMultiplyAddsPerClock,
                  ring.stage_bytes / kCacheBytesPerClock);
}

std::vector<Tiling> RankTilings(const ConvRequest& request) {
  const ConvGeometry& g = request.problem.geometry;
  const ConvAxis& axis = g.width();
  const int taps = EvenSide(static_cast<int>(axis.kernel), kMostTaps);
  const int64_t slices = CeilDiv(g.channels, kTileSide) *
                         CeilDiv(g.filters, kTileSide) *
                         CeilDiv(axis.kernel, taps);
  const std::optional<DataTiling> data = TileDataPass(request);
  std::vector<Tiling> tilings;
  for (const int x_boxes : {2, 1}) {
    const int64_t y_rows = RowsOfY(axis, taps, x_boxes * kBoxPairs);
    if (y_rows > kMostBoxSide || !data) continue;
    const int64_t row_stretches = CeilDiv(axis.in, x_boxes * kRowValues);
    FilterTiling tiling = {
        .x_boxes = x_boxes,
        .taps = taps,
        .y_rows = static_cast<int>(y_rows),
        .slices = static_cast<int>(slices),
        .row_stretches = static_cast<int>(row_stretches),
        .stretches = static_cast<int>(g.batch * row_stretches),
        .multiprocessors = request.gpu.multiprocessors};
    tiling.ring = RingMemory::Fit(
        request.gpu,
        x_boxes * kXBoxBytes + kTileSide / kRowValues * tiling.y_box_bytes(),
        0);
    if (tiling.ring.stages < 2) continue;
    tiling.parts = static_cast<int>(std::clamp<int64_t>(
        std::min(request.gpu.multiprocessors / slices, PartsThatFit(request)),
        1, tiling.stretches));
    tilings.push_back({*data, tiling, EstimateClocks(request, tiling, *data)});
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::clocks);
  return tilings;
}

}  // namespace portafilter::strided_signal
