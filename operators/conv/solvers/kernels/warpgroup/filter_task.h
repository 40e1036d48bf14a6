// The filter gradient of a channels-first layer, as a product of X's channels
// and taps by Y's channels, summed over outputs. A "unit" is eight rows: a
// channel set of channels at one tap. A "slab" is a channel set's range for one
// tap group. A stage holds a tile of Y, where the tile's windows lie, and the
// block's slabs.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_FILTER_TASK_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_FILTER_TASK_H_

#include "operators/conv/solvers/kernels/warpgroup/source.h"

namespace portafilter::warpgroup {

inline constexpr int kUnitChannels = 8;
// Y comes in lines of this many bytes of one channel. See SwizzledOperand.
inline constexpr int kLineBytes = 128;

// The registers that a loader needs for other things than transposing.
inline constexpr int kForTheRest = 16;

struct FilterTask {
  Sweep sweep;
  Source x, y;
  // For 16-bit types. Float32 needs no transposing: there a slab is eight rows
  // of floats.
  HaloVectors halo_vectors;
  int slab_bytes, slabs;
  Divisor slab_copies;  // For one row of floats.
  int y_copy_bytes;
  int reaches_at, slabs_at;  // In a stage.
  RingShape ring;
  Divisor taps, group_taps, tap_groups;
  int units;  // Of a group.
  Divisor row_tiles, column_tiles, column_tiles_per_group;
  int tiles_per_part;
  float* partials;       // By part, filter and row.
  float* bias_partials;  // By part, row tile and filter. May be null.
};

// What one block sums.
template <typename S>
struct FilterJob {
  static constexpr int kUnits = 2 * kMultiplyingWarps * S::kTiles;

  __device__ __forceinline__ explicit FilterJob(const FilterTask& task) {
    const auto rows = task.row_tiles.Divide(blockIdx.x);
    const auto columns = task.column_tiles.Divide(rows.quotient);
    const auto groups = task.column_tiles_per_group.Divide(columns.remainder);
    part = columns.quotient;
    group = groups.quotient;
    row_tile = rows.remainder;
    first_column = groups.remainder * S::kColumns;
    first_slab = task.group_taps.Quotient(first_unit());
    first_tile = part * task.tiles_per_part;
    end_tile = std::min(first_tile + task.tiles_per_part, task.sweep.tiles);
  }

  __device__ __forceinline__ int first_unit() const {
    return row_tile * kUnits;
  }

  // The one in the calling warp's row 8 (row % 2) of tile row / 2.
  __device__ __forceinline__ int Unit(int row) const {
    return first_unit() + (threadIdx.x - kLoaders) / kWarpSize * 2 * S::kTiles +
           row;
  }

  int part, group, row_tile, first_column, first_slab, first_tile, end_tile;
};

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_FILTER_TASK_H_
