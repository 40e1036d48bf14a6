// A depthwise convolution as banded matrix products.
//
// Every pass becomes one with a stride of one, between a source and a target:
//   target[z, y, x] = sum of band[a, b, c] * source[(z, y, x) + (a, b, c) -
//   pad]
// A strided Y is spread out with zeros, and so is a dilated filter. The band is
// the filter, flipped if X is the target. A 1D signal is folded into rows.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_BAND_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_BAND_H_

#include <cuda_runtime.h>

#include "core/cuda/divisor.h"
#include "core/cuda/launch.h"
#include "operators/conv/solver.h"

namespace portafilter::planar {

// A step is 8 columns of the source. A warp takes 4 steps of the target at a
// time, and for each at most 5 of the source: that spans a chunk of the band.
inline constexpr int kStep = 8;
inline constexpr int kTaskSteps = 4;
inline constexpr int kTaskColumns = kStep * kTaskSteps;
inline constexpr int kChunkTaps = 32;
inline constexpr int kMostBandThreads = 256;

struct Point {
  int layer;
  int row;
  int column;
};

// X or Y as volumes of layers. Without a depth, the samples are the layers.
struct Volumes {
  int volume_stride;
  int channel_stride;
  int layer_stride;
  int row_stride;
  Point size;
  Divisor channel_of_filter;
  bool spreads;
  Divisor layer_spread, row_spread, column_spread;
  int vector;  // Every row is made of aligned runs of this many values.
};

struct Band {
  // The index in a filter of the band's value, or -1 where that is zero.
  __device__ __forceinline__ int Tap(int layer, int row, int chunk,
                                     int offset) const {
    int column = chunk * kChunkTaps + offset;
    if (offset < 0 || column >= columns || row >= rows ||
        (offset >= kChunkTaps && chunk + 1 < chunks)) {
      return -1;
    }
    column += row * fold - shift;
    if (column < 0) return -1;
    const auto y = row_dilation.Divide(fold == 0 ? row : 0);
    const auto x = column_dilation.Divide(column);
    if (y.remainder != 0 || x.remainder != 0 || x.quotient >= kernel.column) {
      return -1;
    }
    const int tap =
        (layer * kernel.row + y.quotient) * kernel.column + x.quotient;
    return flipped ? taps - 1 - tap : tap;
  }

  Volumes source, target;
  int volumes;
  Point extent;  // Of the target, spread and folded.
  Point pad;
  int fold;  // The length of a 1D signal's rows, or 0.

  Point kernel;
  int taps;
  bool flipped;
  int layer_dilation;
  Divisor row_dilation, column_dilation;
  int shift;  // Zeros before each row of the band, which align the source.
  int rows, columns;
  int chunks;
  int steps;  // That a chunk needs: 2, 3 or 5.
};

// A box of Volumes in shared memory, and how a block's threads share its copy.
struct Box {
  __host__ __device__ int RowOffset(int row) const {
    return row * pitch + (row >> 1) * skew;
  }
  __host__ __device__ int elements() const { return size.layer * layer_pitch; }

  Point size;
  int pitch, skew, layer_pitch;
  Divisor column_lanes, row_lanes;
  int layer_lanes;
};

// The target's cut into tiles.
struct Tiling {
  struct Place {
    int volume;
    Point origin;
  };

  __device__ __forceinline__ Place Locate(int tile) const {
    const auto x = across.Divide(tile);
    const auto y = down.Divide(x.quotient);
    const auto z = deep.Divide(y.quotient);
    return {z.quotient,
            {z.remainder * size.layer, y.remainder * size.row,
             x.remainder * size.column}};
  }

  Point size;
  Divisor across, down, deep;
  int count;  // For one channel.
  // A warp's task is a run of lines, counted through the layers, by
  // kTaskColumns. A line is a pair of rows for a data pass, and else a row.
  Divisor lines_per_layer, tasks_across;
  int lines, tasks;
};

// A block computes one tile of one channel.
struct BandDataPass {
  static constexpr int kTaskLines = 16;
  static constexpr int kScratchPitch = kTaskColumns + 8;
  static constexpr int kScratchFloats = 16 * kScratchPitch;  // For each warp.

  Band band;
  Tiling tiling;
  Box box;
  Divisor tiles;
  int terms;  // How many filters add up to a channel.
  Divisor taps, kernel_rows, kernel_columns;
  // The table holds the band as operands: by term, layer, chunk and row.
  int table_words;
};

// A block adds up some tiles for one filter. A unit is two rows of a chunk of
// the band; a warp has a group of units, and a share of each tile's tasks.
struct BandFilterPass {
  // As many as the registers hold.
  static constexpr int MostUnits(int steps, int element_bytes) {
    if (steps == 5) return 4;
    return steps == 3 && element_bytes == 4 ? 7 : 6;
  }

  Band band;
  Tiling tiling;
  Box source_box, target_box;
  Divisor row_pairs, band_chunks;
  int units, units_per_group;
  Divisor groups_per_block;
  int shares;
  Divisor parts;
  // Each share of each part leaves a row of partial sums: dW, and then db.
  int64_t partials_stride, weights;
  bool sums;
};

Status LaunchBandDataPass(const BandDataPass& pass, const LaunchShape& shape,
                          const ConvProblem& problem,
                          const ConvBuffers& buffers, Stream stream);

Status LaunchBandFilterPass(const BandFilterPass& pass,
                            const LaunchShape& shape, DataType type,
                            const void* source, const void* target,
                            float* partials, Stream stream);

}  // namespace portafilter::planar

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_BAND_H_
