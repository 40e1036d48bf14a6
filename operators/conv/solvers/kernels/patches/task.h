// What the product's kernel is given, and how a block steps through it.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_TASK_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_TASK_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "operators/conv/solvers/kernels/patches/factor.h"
#include "operators/conv/solvers/kernels/patches/output.h"

namespace portafilter::patches {

// One tile of one group's product, over one part of the depth.
struct Tile {
  __device__ int index(int factor) const { return factor == 0 ? down : across; }

  int down, across, group, part;
  int first_stage, end_stage;
};

template <typename T>
struct Task {
  __device__ __forceinline__ Tile TileAt(int number) const {
    const auto [outer, fast] = fast_tiles.Divide(number);
    const auto [line, group] = groups.Divide(outer);
    const auto [part, slow] = slow_tiles.Divide(line);
    return {fast_factor == 0 ? fast : slow,
            fast_factor == 0 ? slow : fast,
            group,
            part,
            part * part_stages,
            std::min((part + 1) * part_stages, stages)};
  }

  // The offset of this thread's row of a factor's tile, or -1.
  __device__ __forceinline__ int OwnOffset(const Indexer& indexer,
                                           const Tile& tile, int factor,
                                           int group_stride) const {
    const int rows = factors[factor].tile_rows;
    const int own = threadIdx.x;
    const int offset =
        own < rows ? indexer.Offset(tile.index(factor) * rows + own) : -1;
    return offset < 0 ? -1 : offset + tile.group * group_stride;
  }

  Factor<T> factors[2];
  Output output;
  int tiles, fast_factor;
  Divisor fast_tiles, groups, slow_tiles;
  int stages, part_stages;
  int slots;        // Of a factor that is not resident: 2 or 3.
  int warp_shift;   // 2^this warps lie across a tile.
  int staging;      // The factor whose spent slot stages the output.
  int first_table;  // In values, from the start of shared memory.

  int biased;
  Indexer bias_index;
  int bias_group_stride;
  Epilogue epilogue;  // Empty for a gradient, which has these instead.
  float* partials;
  int64_t part_stride;
  // The tiles that have the same rows take turns to sum them.
  float* bias_partials;
  Divisor bias_turns;
  int bias_part_stride;
};

// Where a block is in its stages: one for the copies, and one for the products.
template <typename T>
struct Cursor {
  __device__ __forceinline__ explicit Cursor(const Task<T>& task) {
    Enter(task, blockIdx.x);
  }

  __device__ __forceinline__ void Enter(const Task<T>& task, int next) {
    number = next;
    const Tile tile = task.TileAt(next);
    stage = tile.first_stage;
    end_stage = tile.end_stage;
    fresh = true;
  }

  __device__ __forceinline__ void Advance(const Task<T>& task) {
    slot = slot + 1 == task.slots ? 0 : slot + 1;
    fresh = false;
    if (++stage == end_stage) Enter(task, number + gridDim.x);
  }

  __device__ __forceinline__ T* SlotOf(const Factor<T>& factor) const {
    return reinterpret_cast<T*>(DynamicSharedMemory()) + factor.first_slot +
           (factor.resident ? stage : slot) * factor.slot_values;
  }

  int number, stage, end_stage;
  int slot = 0;
  bool fresh;  // At a tile's first stage.
};

}  // namespace portafilter::patches

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_TASK_H_
