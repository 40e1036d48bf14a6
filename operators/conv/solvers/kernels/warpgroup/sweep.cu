#include <algorithm>
#include <cstdlib>

#include "operators/conv/solvers/kernels/warpgroup/sweep.h"

namespace portafilter::warpgroup {
namespace {

// How much further than along a row the corner moves when an axis wraps.
int64_t Jump(const Sweep& sweep, int a) {
  const Sweep::Axis& axis = sweep.axes[a];
  const int64_t outer =
      a == 0 ? sweep.plane
             : int64_t{sweep.axes[a - 1].stride} * sweep.axes[a - 1].pitch;
  return outer - int64_t{axis.outputs.value()} * axis.stride * axis.pitch;
}

// A bound on the distance between any two corners of a tile.
int64_t Spread(const Sweep& sweep, int run_outputs) {
  const int outputs = std::min(sweep.tile_outputs, run_outputs);
  int64_t forwards = int64_t{outputs - 1} * sweep.axes[2].stride;
  int64_t backwards = 0;
  for (int a = 0; a < 3; ++a) {
    const int period = sweep.axes[a].period;
    if (period % outputs == 0 || period >= run_outputs) continue;
    // A tile that starts with the period has no wrap before its first output.
    const int64_t wraps = outputs % period == 0 ? outputs / period - 1
                                                : CeilDiv(outputs - 1, period);
    const int64_t jump = Jump(sweep, a);
    (jump > 0 ? forwards : backwards) += wraps * std::abs(jump);
  }
  return std::max(forwards, backwards);
}

// Shorter runs leave tiles part empty, and longer ones lengthen the ranges.
int ChooseRun(const Sweep& sweep, int all_outputs) {
  constexpr double kHaloVectorsPerOutput =
      4;  // That cost as much as its products.
  const auto cost = [&](int run) {
    return static_cast<double>(all_outputs / run) *
           CeilDiv(run, sweep.tile_outputs) *
           (kHaloVectorsPerOutput * sweep.tile_outputs + Spread(sweep, run));
  };
  int best = all_outputs;
  for (const Sweep::Axis& axis : sweep.axes) {
    if (cost(axis.period) < cost(best)) best = axis.period;
  }
  return best;
}

// Returns the last halo vector.
int ListTaps(int group_rows, Sweep& sweep) {
  const auto& [depth, height, width] = sweep.axes;
  int last = 0;
  Sweep::Tap* tap = sweep.taps;
  for (int z = 0; z < depth.taps; ++z) {
    for (int y = 0; y < height.taps; ++y) {
      const int tap_group =
          z * sweep.layer_pitch + y / group_rows * sweep.tap_group_pitch;
      for (int x = 0; x < width.taps; ++x, ++tap) {
        tap->halo_vector =
            tap_group % kQuad +
            y % group_rows * height.dilation.value() * height.pitch +
            x * width.dilation.value();
        tap->bits = 1U << z | 1U << (depth.taps + y) |
                    1U << (depth.taps + height.taps + x);
        last = std::max(last, tap->halo_vector);
      }
    }
  }
  return last;
}

}  // namespace

Status CheckWindow(const Window& window, int64_t batch) {
  constexpr double kMostPixels = 1 << 29;
  const auto& [depth, height, width] = window;
  if (depth.kernel + height.kernel + width.kernel > 32 ||
      depth.kernel * height.kernel * width.kernel > kMostTaps) {
    return Unsupported("the kernel is too large");
  }
  double pixels = static_cast<double>(batch);
  for (const ConvAxis& axis : window) {
    pixels *= static_cast<double>(
        std::max(axis.in, (axis.out - 1) * axis.stride + axis.reach()) +
        std::abs(axis.pad) + axis.stride + axis.dilation - 2);
  }
  return pixels <= kMostPixels ? OkStatus()
                               : Unsupported("it has over 2^29 positions");
}

Sweep MakeSweep(const Window& window, int64_t batch, int tile_outputs,
                int group_rows) {
  Sweep sweep = {.plane = 1, .tile_outputs = tile_outputs};
  int outputs = 1;
  for (int a = 2; a >= 0; --a) {
    const ConvAxis& axis = window[a];
    outputs *= static_cast<int>(axis.out);
    sweep.axes[a] = {Divisor(axis.out),
                     Divisor(axis.dilation),
                     static_cast<int>(axis.in),
                     static_cast<int>(axis.kernel),
                     static_cast<int>(axis.stride),
                     static_cast<int>(axis.pad),
                     sweep.plane,
                     outputs};
    sweep.plane *= static_cast<int>(axis.in);
  }
  outputs *= static_cast<int>(batch);
  bool is_straight = true;
  for (int a = 0; a < 3; ++a) {
    sweep.steps_back = sweep.steps_back || Jump(sweep, a) < 0;
    is_straight = is_straight && Jump(sweep, a) == 0 && window[a].pad == 0;
  }

  sweep.run_outputs = ChooseRun(sweep, outputs);
  sweep.tiles_per_run = Divisor(CeilDiv(sweep.run_outputs, tile_outputs));
  sweep.tiles = outputs / sweep.run_outputs * sweep.tiles_per_run.value();

  const auto& [depth, height, width] = sweep.axes;
  sweep.tap_groups_per_layer = Divisor(height.taps / group_rows);
  sweep.tap_groups = depth.taps * height.taps / group_rows;
  sweep.group_taps = group_rows * width.taps;
  sweep.layer_pitch = depth.taps > 1 ? depth.dilation.value() * depth.pitch : 0;
  sweep.tap_group_pitch =
      height.taps > group_rows
          ? group_rows * height.dilation.value() * height.pitch
          : 0;
  // Otherwise the origin may lie that far before the first corner.
  const bool starts_on_quads =
      is_straight && sweep.tiles_per_run.value() == sweep.tiles;
  const int64_t halo_vectors = Spread(sweep, sweep.run_outputs) +
                               ListTaps(group_rows, sweep) +
                               (starts_on_quads ? 1 : kQuad);
  // Far more than any shared memory holds, and safe to multiply.
  constexpr int64_t kTooMany = 1 << 16;
  sweep.halo_vectors =
      static_cast<int>(RoundUp(std::min(halo_vectors, kTooMany), kQuad));
  return sweep;
}

}  // namespace portafilter::warpgroup
