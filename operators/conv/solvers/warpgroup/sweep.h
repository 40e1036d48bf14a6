// How a window sweeps over the tensor that a kernel gathers from, its source.
//
// A "place" counts the source's positions through the whole batch, and a "cell"
// the window's. A tile of consecutive cells needs, for each band of the
// window's rows, one range of consecutive places. That range is copied to
// shared memory as it lies, with no padding: a mask tells which taps fall
// outside.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_WARPGROUP_SWEEP_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_WARPGROUP_SWEEP_H_

#include <array>
#include <cstdint>

#include "core/cuda/divisor.h"
#include "core/status.h"
#include "operators/conv/geometry.h"

namespace portafilter::warpgroup {

// `in` is the source's size, and `out` the number of cells.
using Window = std::array<ConvAxis, 3>;

inline constexpr int kMostTaps = 128;
// Ranges start and end at multiples of this many places.
inline constexpr int kQuad = 4;

struct Sweep {
  struct Axis {
    Divisor cells, dilation;
    int size, taps, stride, pad;
    int pitch;   // In places.
    int period;  // In cells, of this axis with those after it.
  };
  struct Tap {
    int slot;  // In its band's range, from the cell's own.
    // One bit for each axis. The tap is inside if `outside` has none of them.
    uint32_t bits;
  };
  struct Cell {
    int sample;
    int at[3];
  };
  struct Tile {
    int first, end;
  };
  // Where a cell's window lies.
  struct Reach {
    int slot;
    uint32_t outside;
  };

  __device__ __forceinline__ Tile TileAt(int tile) const {
    const auto [run, index] = tiles_per_run.Divide(tile);
    const int first = run * run_cells + index * tile_cells;
    return {first, std::min(first + tile_cells, (run + 1) * run_cells)};
  }

  __device__ __forceinline__ Cell Locate(int index) const {
    const auto [row, x] = axes[2].cells.Divide(index);
    const auto [layer, y] = axes[1].cells.Divide(row);
    const auto [sample, z] = axes[0].cells.Divide(layer);
    return {sample, {z, y, x}};
  }

  // The place of the first tap, as if there were no bounds.
  __device__ __forceinline__ int Corner(const Cell& cell) const {
    int place = cell.sample * plane;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      place += (cell.at[a] * axes[a].stride - axes[a].pad) * axes[a].pitch;
    }
    return place;
  }

  // Where the tile's range for the first band starts. With much padding, a row
  // starts before the last one ends.
  __device__ __forceinline__ int Origin(const Tile& tile) const {
    const Cell first = Locate(tile.first);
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

  // How much later a band's range starts.
  __device__ __forceinline__ int BandShift(int band) const {
    const auto [layer, rows] = bands_per_layer.Divide(band);
    return (layer * layer_pitch + rows * band_pitch) & -kQuad;
  }

  // All taps of a cell past the tile's end are outside.
  __device__ __forceinline__ Reach ReachOf(const Tile& tile, int origin,
                                           int index) const {
    const Cell cell = Locate(index);
    uint32_t inside = 0;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const Axis& axis = axes[a];
      // A bit for each tap before that position.
      const auto taps_before = [&](int position) {
        const int distance = position + axis.pad - cell.at[a] * axis.stride;
        const int taps = axis.dilation.Quotient(
            std::max(distance + axis.dilation.value() - 1, 0));
        return (1U << std::min(taps, axis.taps)) - 1;
      };
      inside = inside << axis.taps | (taps_before(axis.size) & ~taps_before(0));
    }
    return {Corner(cell) - origin, index < tile.end ? ~inside : ~0U};
  }

  Axis axes[3];
  int plane;  // The places of one sample.
  bool steps_back;

  // A run is the batch, or where ranges would be too long a sample, a layer or
  // a row. No tile lies in two runs.
  int tile_cells, run_cells, tiles;
  Divisor tiles_per_run;

  int bands, band_taps;
  Divisor bands_per_layer;
  int layer_pitch, band_pitch;
  int slots;  // The longest range.
  Tap taps[kMostTaps];
};

// OK if a Sweep can describe it.
Status CheckWindow(const Window& window, int64_t batch);

// `band_rows` divides the window's height.
Sweep MakeSweep(const Window& window, int64_t batch, int tile_cells,
                int band_rows);

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_WARPGROUP_SWEEP_H_
