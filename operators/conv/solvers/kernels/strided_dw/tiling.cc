#include "operators/conv/solvers/kernels/strided_dw/tiling.h"

#include <algorithm>

namespace portafilter::strided_dw {
namespace {

double EstimateClocks(const ConvRequest& request, const Tiling& tiling) {
  constexpr double kPairClocks = 8;  // For each tap.
  constexpr double kStageClocks = 60;
  constexpr double kCacheBytesPerClock = 36;
  constexpr double kMemoryBytesPerClock = 11;
  constexpr double kTapStoreClocks = 4000;
  const ConvProblem& problem = request.problem;
  const int multiprocessors = request.gpu.multiprocessors;
  const double stretch =
      kStageClocks +
      std::max(kPairClocks * tiling.taps * tiling.x_boxes * kBoxPairs,
               tiling.ring.stage_bytes / kCacheBytesPerClock);
  const int64_t sums =
      tiling.parts > 1 ? tiling.parts * problem.geometry.w_size() : 0;
  const double copied =
      BytesOf(problem, 2 * problem.geometry.y_size() + 2 * sums);
  return CeilDiv(tiling.slices * tiling.parts, multiprocessors) *
             (CeilDiv(tiling.stretches, tiling.parts) * stretch +
              tiling.taps * kTapStoreClocks) +
         copied / kMemoryBytesPerClock / multiprocessors;
}

// As many as leave room for the copy of Y and its sums.
int64_t PartsThatFit(const ConvRequest& request) {
  const size_t limit = request.policy.effective_limit();
  const size_t copy = BytesOfCopy(request.problem.geometry);
  const size_t room = limit - std::min(limit, copy + copy / 8);
  return static_cast<int64_t>(
      room / (request.problem.geometry.w_size() * sizeof(float)));
}

}  // namespace

std::vector<Tiling> RankTilings(const ConvRequest& request) {
  const ConvGeometry& g = request.problem.geometry;
  const ConvAxis& width = g.width();
  const int taps = EvenSide(static_cast<int>(width.kernel), kMostTaps);
  const int64_t slices = CeilDiv(g.channels, kTileSide) *
                         CeilDiv(g.filters, kTileSide) * g.taps() /
                         width.kernel * CeilDiv(width.kernel, taps);
  std::vector<Tiling> tilings;
  for (const int x_boxes : {2, 1}) {
    const int64_t y_rows =
        x_boxes * kBoxPairs + CeilDiv((taps - 1) * width.dilation, kStride);
    const int64_t row_stretches = CeilDiv(width.in, x_boxes * kRowValues);
    const int64_t stretches =
        g.batch * g.depth().out * g.height().out * row_stretches;
    if (y_rows > kMostBoxSide || stretches > INT32_MAX / 2) continue;
    Tiling tiling = {.x_boxes = x_boxes,
                     .taps = taps,
                     .y_rows = static_cast<int>(y_rows),
                     .slices = static_cast<int>(slices),
                     .row_stretches = static_cast<int>(row_stretches),
                     .stretches = static_cast<int>(stretches),
                     .multiprocessors = request.gpu.multiprocessors};
    tiling.ring = RingMemory::Fit(
        request.gpu,
        x_boxes * kXBoxBytes + kTileSide / kRowValues * tiling.y_box_bytes(),
        0);
    if (tiling.ring.stages < 2) continue;
    tiling.parts = static_cast<int>(std::clamp<int64_t>(
        std::min(request.gpu.multiprocessors / slices, PartsThatFit(request)),
        1, stretches));
    tiling.clocks = EstimateClocks(request, tiling);
    tilings.push_back(tiling);
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::clocks);
  return tilings;
}

}  // namespace portafilter::strided_dw
