// The kernel's parameter, and the jobs that it is cut into.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_TASK_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_TASK_H_

#include "operators/conv/solvers/common/box_ring.h"
#include "operators/conv/solvers/common/indexing.h"
#include "operators/conv/solvers/common/vector_steps.h"
#include "operators/conv/solvers/kernels/halo/schedule.h"

namespace portafilter::halo {

struct Task {
  // As in Layer and Tiling.
  struct Axis {
    int source, target, stride, pad, shift;
    int tile, boxes;
    int long_phases;  // The later ones leave out the first box.
    Divisor tiles, dilation, phases, box;
  };

  // The channels of one box.
  struct Block {
    uint8_t part;
    uint8_t log_steps;  // For each tap.
    uint16_t channel;   // In that part.
  };

  struct Part {
    int first_channel, channels, first_frame;
  };

  TensorMap maps[1 + kMostJoined];
  Part parts[1 + kMostJoined];
  Axis axes[3];
  Divisor column_tiles, phase_columns;
  Divisor grid;
  int column_turn;  // See ColumnTurn.
  int frame_parts;  // One, unless frames are joined.
  int samples, tile_samples;
  int jobs, columns, tile_columns, channels;
  bool cooperative, resident;
  Form form;
  bool follows_phase;  // And some axis has a shift, or skips a tap.
  bool splits;         // Whether a tile has several boxes.
  bool is_ordered;     // Whether `tile_order` applies.
  // How the target is stored: if neither, then a value at a time.
  bool writes_vectors, writes_planes;

  int row_bytes, box_pixels, box_pieces, box_stacks, box_steps, step_bytes;
  int block_count;
  Block blocks[kMostBlocks];
  // Where a step and a fragment start within a box, in units of 16 bytes. The
  // steps are by a block's log_steps, with room for one that is read ahead.
  int step_offsets[2][2 * kMostTaps + 1];
  int fragment_offsets[kMostFragments];
  int fragment_corners[kMostFragments][3];  // In the tile.
  int line_step;  // Between the lines of a square fragment.

  BoxRingShape inputs, weights;
  int stage_steps;
  int weight_stages_of_box;  // Over all blocks.
  int statistics_start, barriers_start;

  // By column tile, box, block and step.
  const std::byte* packed_weights;
  const void* bias;      // By column. Zeros if there is none.
  const void* residual;  // Unless it is among the steps after.
  Prologue prologue;
  VectorSteps before, after;
  void* out;
  Divisor plane;  // Its positions in one sample.
  float* partial_statistics;
  uint8_t tile_order[kMostOrderedTiles];
};

// One tile and column tile.
struct Job {
  __device__ __forceinline__ Job(const Task& task, int index) {
    const auto [tile_index, column] = task.column_tiles.Divide(index);
    tile = task.is_ordered ? task.tile_order[tile_index] : tile_index;
    column_tile = column;
    sample = tile;
    first[0] = first[1] = 0;
    const auto place = [&](int a) {
      const auto [outer, index] = task.axes[a].tiles.Divide(sample);
      sample = outer;
      first[a] = index * task.axes[a].tile;
    };
    place(2);
    if (task.form != Form::kLine) {
      place(1);
      place(0);
    }
    sample *= task.tile_samples;
    if (!task.follows_phase) return;
    const int round =
        task.column_tiles.Divide(task.grid.Quotient(index - column)).remainder;
    column_tile =
        task.column_tiles.Divide(column + round * task.column_turn).remainder;
    int phase = task.phase_columns.Quotient(column_tile * task.tile_columns);
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const auto [outer, own] = task.axes[a].phases.Divide(phase);
      phase = outer;
      // An early phase of output 0 lies before the target.
      if (own < task.axes[a].shift) ++first[a];
      if (own >= task.axes[a].long_phases) short_axes |= 1 << a;
    }
  }

  // Of the first box, in the source.
  __device__ __forceinline__ int Origin(const Task& task, int a) const {
    return first[a] * task.axes[a].stride - task.axes[a].pad;
  }

  struct Range {
    int begin, end;
  };

  // The boxes that meet the source, and at least one.
  __device__ __forceinline__ Range Boxes(const Task& task, int a) const {
    const Task::Axis& axis = task.axes[a];
    if (axis.boxes == 1) return {0, 1};
    const auto reaching = [&](int distance) {
      return std::min(axis.boxes,
                      axis.dilation.Quotient(std::max(distance, 0) +
                                             axis.dilation.value() - 1));
    };
    const int origin = Origin(task, a);
    const int begin =
        std::min(std::max(reaching(-origin - (axis.tile - 1) * axis.stride),
                          short_axes >> a & 1),
                 axis.boxes - 1);
    return {begin, std::max(reaching(axis.source - origin), begin + 1)};
  }

  __device__ __forceinline__ int BoxCount(const Task& task) const {
    int count = 1;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      const Range range = Boxes(task, a);
      count *= range.end - range.begin;
    }
    return count;
  }

  // Calls visit(its index, its corner in the source) for each of those boxes.
  template <typename Visit>
  __device__ __forceinline__ void ForEachBox(const Task& task,
                                             const Visit& visit) const {
    const auto for_each = [&](int a, int outer, const auto& body) {
      const Range range = Boxes(task, a);
#pragma unroll 1
      for (int i = range.begin; i < range.end; ++i) {
        body(outer * task.axes[a].boxes + i,
             Origin(task, a) + i * task.axes[a].dilation.value());
      }
    };
    for_each(0, 0, [&](int plane, int z) {
      for_each(1, plane, [&](int row, int y) {
        for_each(2, row, [&](int index, int x) {
          const int corner[3] = {z, y, x};
          visit(index, corner);
        });
      });
    });
  }

  int tile;  // Counted through the batch.
  int column_tile;
  int sample;          // The first.
  int first[3];        // Output.
  int short_axes = 0;  // A bit for each on which its phase is short.
};

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_TASK_H_
