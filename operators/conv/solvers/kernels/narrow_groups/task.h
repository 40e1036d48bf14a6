// The kernel's parameters, and where its tiles lie. For kernel.cu.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TASK_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TASK_H_

#include <cuda_runtime.h>

#include <array>

#include "core/cuda/divisor.h"
#include "core/cuda/ptx.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/kernels/narrow_groups/tiling.h"

namespace portafilter::narrow_groups {

// How a block's threads share out a tile. An item is one chunk of one column,
// in every `row_lanes`th row. Items are in the tensor's order.
struct Crew {
  int items;
  int row_lanes;
  Divisor inner;   // Columns in NCHW, and chunks in NHWC.
  Divisor middle;  // Row lanes in NCHW, and columns in NHWC.
  // In the tensor, from one of the tile's chunks or entries to the next.
  int64_t chunk_stride;
  std::array<int64_t, 3> stride;
  // The first `full_lanes` have this many rows, and the others one fewer.
  int rows;
  int full_lanes;
  // From one of an item's rows to the next.
  int position_step;
  int offset_step;
  int64_t index_step;
};

// The grid is (slab, phase, worker).
struct Task {
  Mapping mapping;
  Tiling tiling;

  std::array<Crew, 2> crews;
  std::array<Divisor, 3> tiles_along;
  std::array<Divisor, 3> dilation_phases;
  std::array<Divisor, 3> phases;
  std::array<Divisor, 2> blocks;
  Divisor strips;
  Divisor columns;
  Divisor halo_width;    // Of a group.
  Divisor center_width;  // Likewise.
  Divisor filter_words;
  Divisor width_taps;
  Divisor segments;
  Divisor span;
  Divisor data_pairs;
  Divisor gradient_pairs;
  int tap_columns;
  // From a halo tile's start to the pixels that its bias gradient sums.
  int own_offset;

  std::array<const void*, 2> inputs;
  const void* filter;
  Epilogue epilogue;
  float* partials;
};

// The first entry of a tile, which may lie outside its tensor.
struct alignas(16) Corner {
  int position[3];
  int sample;
  int64_t index;
};
static_assert(sizeof(Corner) == kCornerBytes);

__device__ __forceinline__ int LaneIndex() { return threadIdx.x % kWarpSize; }
__device__ __forceinline__ int WarpIndex() { return threadIdx.x / kWarpSize; }

class SharedMemory {
 public:
  // All of a warp's lanes construct it together.
  __device__ __forceinline__ SharedMemory() : start_(DynamicSharedMemory()) {
#ifdef __CUDACC__
    // The shuffle keeps the address in a register. Otherwise ptxas rebuilds it
    // from a slow special register inside every loop.
    start_ = static_cast<std::byte*>(__cvta_shared_to_generic(
        __shfl_sync(kAllLanes, SharedAddress(start_), 0)));
#endif
  }

  template <typename Value>
  __device__ __forceinline__ Value* At(int offset) const {
    return reinterpret_cast<Value*>(start_ + offset);
  }

 private:
  std::byte* start_;
};

// Whether 0 <= value < end.
__device__ __forceinline__ bool Within(int value, int end) {
  return static_cast<unsigned>(value) < static_cast<unsigned>(end);
}

__device__ __forceinline__ std::array<int, 3> PhasesOfBlock(const Task& task) {
  const auto width = task.phases[kWidth].Divide(blockIdx.y);
  const auto height = task.phases[kHeight].Divide(width.quotient);
  return {height.quotient, height.remainder, width.remainder};
}

__device__ __forceinline__ Corner Locate(const Task& task, int tile, int part) {
  const std::array<int, 3> phases = PhasesOfBlock(task);
  const TensorShape& tensor = task.mapping.tensors[part];
  Corner corner;
  corner.index = int64_t{blockIdx.x} * task.tiling.parts[part].channels *
                 tensor.channel_stride;
#pragma unroll
  for (int i = kWidth; i >= kDepth; --i) {
    const Axis& axis = task.mapping.axes[i];
    const auto along = task.tiles_along[i].Divide(tile);
    tile = along.quotient;
    const auto on = task.dilation_phases[i].Divide(along.remainder);
    const int shift = phases[i] - axis.phase_shift;
    const int output = on.quotient * task.tiling.parts[kCenter].extent[i] +
                       (shift < 0 ? 1 : 0);
    corner.position[i] = (part == kHalo ? axis.origin : shift) + on.remainder +
                         output * axis.advance[part];
    corner.index += int64_t{corner.position[i]} * tensor.stride[i];
  }
  corner.sample = tile * task.tiling.config.samples;
  corner.index += corner.sample * tensor.sample_stride;
  return corner;
}

// The channels of this block's slab that the tensor has.
__device__ __forceinline__ int LiveChannels(const Task& task, Part part) {
  const int slab_groups = task.tiling.config.slab_groups;
  const int left =
      task.mapping.groups - static_cast<int>(blockIdx.x) * slab_groups;
  return (left < slab_groups ? left : slab_groups) *
         task.mapping.tensors[part].group_width;
}

}  // namespace portafilter::narrow_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TASK_H_
