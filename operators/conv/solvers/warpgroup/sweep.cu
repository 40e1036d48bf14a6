#include <algorithm>
#include <cstdlib>

#include "operators/conv/solvers/warpgroup/sweep.h"

namespace portafilter::warpgroup {
namespace {

// How much further than along a row the corner moves when an axis wraps.
int64_t Jump(const Sweep& sweep, int a) {
  const Sweep::Axis& axis = sweep.axes[a];
  const int64_t outer =
      a == 0 ? sweep.plane
             : int64_t{sweep.axes[a - 1].stride} * sweep.axes[a - 1].pitch;
  return outer - int64_t{axis.cells.value()} * axis.stride * axis.pitch;
}

// A bound on the distance between any two corners of a tile.
int64_t Spread(const Sweep& sweep, int run_cells) {
  const int cells = std::min(sweep.tile_cells, run_cells);
  int64_t forwards = int64_t{cells - 1} * sweep.axes[2].stride;
  int64_t backwards = 0;
  for (int a = 0; a < 3; ++a) {
    const int period = sweep.axes[a].period;
    if (period % cells == 0 || period >= run_cells) continue;
    // A tile that starts with the period has no wrap before its first cell.
    const int64_t wraps =
        cells % period == 0 ? cells / period - 1 : CeilDiv(cells - 1, period);
    const int64_t jump = Jump(sweep, a);
    (jump > 0 ? forwards : backwards) += wraps * std::abs(jump);
  }
  return std::max(forwards, backwards);
}

// Shorter runs leave tiles part empty, and longer ones lengthen the ranges.
int ChooseRun(const Sweep& sweep, int all_cells) {
  constexpr double kSlotsPerCell = 4;  // That cost as much as its products.
  const auto cost = [&](int run) {
    return static_cast<double>(all_cells / run) *
           CeilDiv(run, sweep.tile_cells) *
           (kSlotsPerCell * sweep.tile_cells + Spread(sweep, run));
  };
  int best = all_cells;
  for (const Sweep::Axis& axis : sweep.axes) {
    if (cost(axis.period) < cost(best)) best = axis.period;
  }
  return best;
}

// Returns the last slot.
int ListTaps(int band_rows, Sweep& sweep) {
  const auto& [depth, height, width] = sweep.axes;
  int last = 0;
  Sweep::Tap* tap = sweep.taps;
  for (int z = 0; z < depth.taps; ++z) {
    for (int y = 0; y < height.taps; ++y) {
      const int band = z * sweep.layer_pitch + y / band_rows * sweep.band_pitch;
      for (int x = 0; x < width.taps; ++x, ++tap) {
        tap->slot = band % kQuad +
                    y % band_rows * height.dilation.value() * height.pitch +
                    x * width.dilation.value();
        tap->bits = 1U << z | 1U << (depth.taps + y) |
                    1U << (depth.taps + height.taps + x);
        last = std::max(last, tap->slot);
      }
    }
  }
  return last;
}

}  // namespace

Status CheckWindow(const Window& window, int64_t batch) {
  constexpr double kMostPlaces = 1 << 29;
  const auto& [depth, height, width] = window;
  if (depth.kernel + height.kernel + width.kernel > 32 ||
      depth.kernel * height.kernel * width.kernel > kMostTaps) {
    return Unsupported("the kernel is too large");
  }
  double places = static_cast<double>(batch);
  for (const ConvAxis& axis : window) {
    places *= static_cast<double>(
        std::max(axis.in, (axis.out - 1) * axis.stride + axis.reach()) +
        std::abs(axis.pad) + axis.stride + axis.dilation - 2);
  }
  return places <= kMostPlaces ? OkStatus()
                               : Unsupported("it has over 2^29 positions");
}

Sweep MakeSweep(const Window& window, int64_t batch, int tile_cells,
                int band_rows) {
  Sweep sweep = {.plane = 1, .tile_cells = tile_cells};
  int cells = 1;
  for (int a = 2; a >= 0; --a) {
    const ConvAxis& axis = window[a];
    cells *= static_cast<int>(axis.out);
    sweep.axes[a] = {Divisor(axis.out),
                     Divisor(axis.dilation),
                     static_cast<int>(axis.in),
                     static_cast<int>(axis.kernel),
                     static_cast<int>(axis.stride),
                     static_cast<int>(axis.pad),
                     sweep.plane,
                     cells};
    sweep.plane *= static_cast<int>(axis.in);
  }
  cells *= static_cast<int>(batch);
  bool is_straight = true;
  for (int a = 0; a < 3; ++a) {
    sweep.steps_back = sweep.steps_back || Jump(sweep, a) < 0;
    is_straight = is_straight && Jump(sweep, a) == 0 && window[a].pad == 0;
  }

  sweep.run_cells = ChooseRun(sweep, cells);
  sweep.tiles_per_run = Divisor(CeilDiv(sweep.run_cells, tile_cells));
  sweep.tiles = cells / sweep.run_cells * sweep.tiles_per_run.value();

  const auto& [depth, height, width] = sweep.axes;
  sweep.bands_per_layer = Divisor(height.taps / band_rows);
  sweep.bands = depth.taps * height.taps / band_rows;
  sweep.band_taps = band_rows * width.taps;
  sweep.layer_pitch = depth.taps > 1 ? depth.dilation.value() * depth.pitch : 0;
  sweep.band_pitch = height.taps > band_rows
                         ? band_rows * height.dilation.value() * height.pitch
                         : 0;
  // Otherwise the origin may lie that far before the first corner.
  const bool starts_on_quads =
      is_straight && sweep.tiles_per_run.value() == sweep.tiles;
  const int64_t slots = Spread(sweep, sweep.run_cells) +
                        ListTaps(band_rows, sweep) +
                        (starts_on_quads ? 1 : kQuad);
  // Far more than any shared memory holds, and safe to multiply.
  constexpr int64_t kTooMany = 1 << 16;
  sweep.slots = static_cast<int>(RoundUp(std::min(slots, kTooMany), kQuad));
  return sweep;
}

}  // namespace portafilter::warpgroup
