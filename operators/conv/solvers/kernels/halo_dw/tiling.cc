#include "operators/conv/solvers/kernels/halo_dw/tiling.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace portafilter::halo_dw {
namespace {

using Axes = std::array<Axis, 3>;

double EstimateClocks(const Tiling& tiling, int64_t tiles, int waves) {
  constexpr double kSharedBytesPerClock = 128;
  constexpr double kCacheBytesPerClock = 40;
  constexpr double kBoxRowClocks = 1.4;
  constexpr double kLatency = 1650;
  constexpr double kStageClocks = 150;
  constexpr double kSumBytesPerClock = 8;  // Stored, and read again.
  const double products = tiling.products() * tiling.steps();
  const int x_boxes = tiling.x_boxes * tiling.phases;
  const double bytes = x_boxes * tiling.x_bytes() + tiling.y_bytes();
  const double tensor = products * tiling.columns() / 2;
  const double shared =
      products * (16 * tiling.phases + tiling.columns() / 4.0) +
      bytes / kSharedBytesPerClock;
  const double load = std::max(
      bytes / kCacheBytesPerClock,
      kBoxRowClocks * (x_boxes * Volume(tiling.x_box) + Volume(tiling.y_box)));
  const double stage =
      std::max({tensor + kStageClocks, shared + kStageClocks,
                (load + kLatency) / (tiling.ring.stages - 1), load});
  const double sums = tiling.x_boxes * Volume(tiling.shifts) *
                      tiling.block_channels * tiling.columns() * sizeof(float) /
                      kSumBytesPerClock;
  // Loads cost power, and so clocks, even where they are hidden.
  constexpr double kHiddenShare = 0.1;
  return waves * (static_cast<double>(CeilDiv(tiles, tiling.parts)) *
                      (stage + kHiddenShare * load) +
                  load + kLatency + sums);
}

// Whether it fits.
bool Complete(const ConvRequest& request, const Axes& axes, Tiling& tiling) {
  const ConvGeometry& g = request.problem.geometry;
  tiling.phases = axes[2].stride;
  int64_t tiles = g.batch;
  int64_t slices = CeilDiv(g.channels, tiling.x_boxes * tiling.block_channels) *
                   CeilDiv(g.filters, tiling.block_filters);
  for (int a = 0; a < 3; ++a) {
    const int64_t x_halo = int64_t{tiling.shifts[a] - 1} * axes[a].shift_pitch;
    const int64_t x_extent =
        a == 2 ? tiling.tile[a] * tiling.phases + x_halo
               : (tiling.tile[a] - 1) * axes[a].stride + 1 + x_halo;
    if (std::max<int64_t>(x_extent, int64_t{tiling.tile[a]} + axes[a].y_halo) >
        kMostBoxSide) {
      return false;
    }
    tiling.x_box[a] = static_cast<int>(x_extent) / (a == 2 ? tiling.phases : 1);
    tiling.y_box[a] = tiling.tile[a] + axes[a].y_halo;
    tiling.tiles[a] = CeilDiv(axes[a].length, tiling.tile[a]);
    tiles *= tiling.tiles[a];
    slices *= CeilDiv(axes[a].shifts, tiling.shifts[a]);
  }
  constexpr int kMostPixels = 1 << 12;  // More cannot fit, and might overflow.
  if (std::max(Volume(tiling.x_box), Volume(tiling.y_box)) > kMostPixels ||
      tiles > INT32_MAX / 2) {
    return false;
  }
  // A step's views of dY overlap, but compute-sanitizer bounds them as if they
  // lay end to end.
  const int spare_bytes = (kRowTaps - 1) * 2 * kLine * 2 * tiling.block_filters;
  tiling.ring = RingMemory::Fit(
      request.gpu,
      tiling.y_start() + RoundUp(tiling.y_bytes(), kStageAlignment),
      spare_bytes);
  if (tiling.ring.stages < 2) return false;
  tiling.slices = static_cast<int>(slices);
  tiling.parts = static_cast<int>(
      std::clamp<int64_t>(request.gpu.multiprocessors / slices, 1, tiles));
  tiling.clocks = EstimateClocks(
      tiling, tiles, CeilDiv(tiling.slices, request.gpu.multiprocessors));
  return true;
}

std::vector<Sides> ListTiles(const Axes& axes) {
  std::vector<Sides> tiles;
  const bool is_flat = axes[1].length == 1;
  for (const int depth : {1, 2, 4, 8}) {
    for (const int height : {2, 4, 8, 16, 32}) {
      for (const int width : {16, 8, 32, 64, 128, 208}) {
        const Sides tile = {
            EvenSide(axes[0].length, depth),
            is_flat ? 1 : EvenSide(axes[1].length, height, 2),
            EvenSide(axes[2].length, width, is_flat ? 2 * kLine : kLine)};
        if (Volume(tile) <= 2 * kLine * kMostSteps &&
            std::ranges::count(tiles, tile) == 0) {
          tiles.push_back(tile);
        }
      }
    }
  }
  return tiles;
}

// The ways to give a slice at most that many shifts.
std::vector<Sides> ListShifts(const Axes& axes, int most) {
  std::vector<Sides> ways;
  const auto is_even = [&](int a, int side) {
    return EvenSide(axes[a].shifts, side) == side;
  };
  for (int d = 1; d <= most; ++d) {
    for (int h = 1; d * h <= most; ++h) {
      const int w = EvenSide(axes[2].shifts, most / (d * h));
      if (is_even(0, d) && is_even(1, h)) ways.push_back({d, h, w});
    }
  }
  return ways;
}

// Adds the quickest of its small tiles, and of its large ones.
void AddQuickest(const ConvRequest& request, const Axes& axes,
                 const std::vector<Sides>& tiles, Tiling tiling,
                 std::vector<Tiling>& tilings) {
  std::array<std::optional<Tiling>, 2> quickest;
  for (const Sides& tile : tiles) {
    tiling.tile = tile;
    if (!Complete(request, axes, tiling)) continue;
    std::optional<Tiling>& best = quickest[tiling.ring.stages < 4 ? 1 : 0];
    if (!best || tiling.clocks < best->clocks) best = tiling;
  }
  for (const auto& best : quickest) {
    if (best) tilings.push_back(*best);
  }
}

// The sum runs over the outputs.
Axis StridedAxis(const ConvAxis& axis, bool is_width) {
  const auto out = static_cast<int>(axis.out);
  const auto pad = static_cast<int>(axis.pad);
  const auto stride = static_cast<int>(axis.stride);
  if (!is_width) {
    return {
        .length = out,
        .x_first = -pad,
        .y_first = 0,
        .shifts = static_cast<int>(axis.kernel),
        .shift_pitch = static_cast<int>(axis.kernel > 1 ? axis.dilation : 0),
        .y_halo = 0,
        .stride = stride};
  }
  // Output 0 meets tap 0 one index earlier, unless that is in the padding.
  const int first = pad > 0 ? 0 : -1;
  return {.length = out - first,
          .x_first = first * stride + 1 - pad,
          .y_first = first,
          .shifts = 1,
          .shift_pitch = 0,
          .y_halo = 1,
          .stride = stride};
}

}  // namespace

Axis Axis::Of(const ConvGeometry& geometry, int index) {
  const ConvAxis& axis = geometry.axes[index];
  if (axis.stride > 1) return StridedAxis(axis, index == 2);
  const int64_t row_taps = index == 2 ? kRowTaps : 1;
  const int64_t shifts = CeilDiv(axis.kernel, row_taps);
  const int64_t pitch = row_taps * axis.dilation;
  const int64_t halo = pitch - axis.dilation;
  // Where both X and dY have a position for some tap.
  const int64_t first = std::max(-axis.pad, -(shifts - 1) * pitch);
  const int64_t end = std::min(axis.in, axis.out - axis.pad + halo);
  return {.length = static_cast<int>(std::max<int64_t>(end - first, 1)),
          .x_first = static_cast<int>(first),
          .y_first = static_cast<int>(first + axis.pad - halo),
          .shifts = static_cast<int>(shifts),
          .shift_pitch = static_cast<int>(shifts > 1 ? pitch : 0),
          .y_halo = static_cast<int>(halo)};
}

std::string Tiling::Name() const {
  return StrCat(StrJoin(tile, "x"), "c", block_channels, "k", block_filters,
                "s", StrJoin(shifts, "x"),
                x_boxes > 1 ? StrCat("b", x_boxes) : "");
}

std::vector<Tiling> RankTilings(const ConvRequest& request) {
  const ConvGeometry& g = request.problem.geometry;
  const Axes axes = {Axis::Of(g, 0), Axis::Of(g, 1), Axis::Of(g, 2)};
  const std::vector<Sides> tiles = ListTiles(axes);
  std::vector<Tiling> tilings;
  for (const int filters : {64, 32}) {
    for (const int channels : {64, 32}) {
      if (filters >= 2 * std::max<int64_t>(g.filters, 32) ||
          channels >= 2 * std::max<int64_t>(g.channels, 32)) {
        continue;
      }
      const int products =
          kMultipliers * 2 * kSumsOfThread / (kRowTaps * filters);
      for (const Sides& shifts :
           ListShifts(axes, products * kProductRows / channels)) {
        AddQuickest(request, axes, tiles, {channels, filters, shifts}, tilings);
        if (channels != kProductRows) continue;
        const int x_boxes =
            EvenSide(static_cast<int>(CeilDiv(g.channels, channels)),
                     products / Volume(shifts));
        if (x_boxes == 1) continue;
        AddQuickest(request, axes, tiles, {channels, filters, shifts, x_boxes},
                    tilings);
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::clocks);
  return tilings;
}

}  // namespace portafilter::halo_dw
