// How a window sweeps over the tensor that a kernel gathers from, its source.
//
// A "pixel" counts the source's positions through the whole batch, and an
// "output" the window's. A tile of consecutive outputs needs, for each tap
// group of the window's rows, one range of consecutive pixels. That range is
// copied to shared memory as it lies, with no padding: a mask tells which taps
// fall outside.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_SWEEP_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_SWEEP_H_

#include <array>
#include <cstdint>

#include "core/cuda/divisor.h"
#include "core/status.h"
#include "operators/conv/geometry.h"

namespace portafilter::warpgroup {

// `in` is the source's size, and `out` the number of outputs.
using Window = std::array<ConvAxis, 3>;

inline constexpr int kMostTaps = 128;
// Ranges start and end at multiples of this many pixels.
inline constexpr int kQuad = 4;

struct Sweep {
  struct Axis {
    Divisor outputs, dilation;
    int size, taps, stride, pad;
    int pitch;   // In pixels.
    int period;  // In outputs, of this axis with those after it.
  };
  struct Tap {
    int halo_vector;  // In its tap group's range, from the output's own.
    // One bit for each axis. The tap is inside if `outside` has none of them.
    uint32_t bits;
  };
  struct Output {
    int sample;
    int at[3];
  };
  struct Tile {
    int first, end;
  };
  // Where an output's window lies.
  struct Reach {
    int halo_vector;
    uint32_t outside;
  };

  __device__ __forceinline__ Tile TileAt(int tile) const {
    const auto [run, index] = tiles_per_run.Divide(tile);
    const int first = run * run_outputs + index * tile_outputs;
    return {first, std::min(first + tile_outputs, (run + 1) * run_outputs)};
  }

  __device__ __forceinline__ Output Locate(int index) const {
    const auto [row, x] = axes[2].outputs.Divide(index);
    const auto [layer, y] = axes[1].outputs.Divide(row);
    const auto [sample, z] = axes[0].outputs.Divide(layer);
    return {sample, {z, y, x}};
  }

  // The pixel of the first tap, as if there were no bounds.
  __device__ __forceinline__ int Corner(const Output& output) const {
    int pixel = output.sample * plane;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      pixel += (output.at[a] * axes[a].stride - axes[a].pad) * axes[a].pitch;
    }
    return pixel;
  }

  // Where the tile's range for the first tap group starts. With much padding, a
  // row starts before the last one ends.
  __device__ __forceinline__ int Origin(const Tile& tile) const {
    const Output first = Locate(tile.first);
    int least = Corner(first);
    if (steps_back) {
      int start = tile.first;
#pragma unroll
      for (int a = 2; a >= 0; --a) {
        start -= first.at[a] * (a == 2 ? 1 : axes[a + 1].period);
        const int next = std::min(start + axes[a].period, tile.end - 1);
        least = std::min(least, Corner(Locate(next)));
      }
    }
    return least & -kQuad;
  }

  // How much later a tap group's range starts.
  __device__ __forceinline__ int TapGroupShift(int tap_group) const {
    const auto [layer, rows] = tap_groups_per_layer.Divide(tap_group);
    return (layer * layer_pitch + rows * tap_group_pitch) & -kQuad;
  }

  // All taps of an output past the tile's end are outside.
  __device__ __forceinline__ Reach ReachOf(const Tile& tile, int origin,
                                           int index) const {
    const Output output = Locate(index);
    uint32_t inside = 0;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const Axis& axis = axes[a];
      // A bit for each tap before that position.
      const auto taps_before = [&](int position) {
        const int distance = position + axis.pad - output.at[a] * axis.stride;
        const int taps = axis.dilation.Quotient(
            std::max(distance + axis.dilation.value() - 1, 0));
        return (1U << std::min(taps, axis.taps)) - 1;
      };
      inside = inside << axis.taps | (taps_before(axis.size) & ~taps_before(0));
    }
    return {Corner(output) - origin, index < tile.end ? ~inside : ~0U};
  }

  Axis axes[3];
  int plane;  // The pixels of one sample.
  bool steps_back;

  // A run is the batch, or where ranges would be too long a sample, a layer or
  // a row. No tile lies in two runs.
  int tile_outputs, run_outputs, tiles;
  Divisor tiles_per_run;

  int tap_groups, group_taps;
  Divisor tap_groups_per_layer;
  int layer_pitch, tap_group_pitch;
  int halo_vectors;  // The longest range.
  Tap taps[kMostTaps];
};

// OK if a Sweep can describe it.
Status CheckWindow(const Window& window, int64_t batch);

// `group_rows` divides the window's height.
Sweep MakeSweep(const Window& window, int64_t batch, int tile_outputs,
                int group_rows);

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_SWEEP_H_
