// The kernel's parameter, and where its tiles and strips lie. A stage has a box
// of the halo and then one of the center. Zeros follow the stages.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_TASK_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_TASK_H_

#include "operators/conv/solvers/common/box_ring.h"
#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/kernels/halo_groups/tiling.h"

namespace portafilter::halo_groups {

struct Task {
  TensorMap halo_map, center_map, out_map;
  SoleRing ring;
  Layer layer;
  bool data_pass, wgrad;

  Divisor slabs, tiles_across, tiles_down;
  int tiles, parts;

  // Of a tile.
  Divisor vectors, strips, columns;
  int samples, last_strip, units;
  int row_bytes, halo_bytes, center_bytes, center_start;
  int halo_pitch, center_pitch;  // From a row of pixels to the next.
  int halo_rows;

  const uint16_t* filter;
  Epilogue epilogue;
  float* partial_statistics;  // Null for none.
  // For each part and share.
  float* partials;
  float* bias_partials;  // Null for no db.
  bool sums_halo;
};

// The block's channels, and its first tile.
struct Slab {
  __device__ __forceinline__ explicit Slab(const Task& task)
      : part(task.slabs.Quotient(blockIdx.x)),
        first_channel((blockIdx.x - part * task.slabs.value()) *
                      task.row_bytes / 2) {}

  int part, first_channel;
};

// A tile's first position in the center.
struct Corner {
  __device__ __forceinline__ Corner(const Task& task, int tile) {
    const auto [line, across] = task.tiles_across.Divide(tile);
    const auto [samples, down] = task.tiles_down.Divide(line);
    sample = samples * task.samples;
    row = down * task.strips.value() * kStripRows;
    column = across * task.columns.value();
  }

  int sample, row, column;
};

// kStripRows pixels above one another. A spare one, which only fills up the
// last unit, repeats the tile's last.
struct Strip {
  __device__ __forceinline__ Strip(const Task& task, int index)
      : is_spare(index > task.last_strip) {
    const auto [line, x] =
        task.columns.Divide(std::min(index, task.last_strip));
    const auto [sample, strip] = task.strips.Divide(line);
    row = strip * kStripRows;
    column = x;
    halo =
        (sample * task.halo_rows + row) * task.halo_pitch + x * task.row_bytes;
    center = task.center_start + line * kStripRows * task.center_pitch +
             x * task.row_bytes;
  }

  bool is_spare;
  int row, column;   // In the tile.
  int halo, center;  // Of its top, in bytes from the start of a stage.
};

}  // namespace portafilter::halo_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_TASK_H_
