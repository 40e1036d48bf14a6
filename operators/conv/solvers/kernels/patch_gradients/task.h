// The kernels' parameter, and where its blocks lie.
//
// A stage has the source's blocks, and then the slice's of each image of the
// target's shape. The slice of W follows the stages, and then the results.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_TASK_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_TASK_H_

#include "operators/conv/solvers/common/box_ring.h"
#include "operators/conv/solvers/kernels/patch_gradients/tiling.h"

namespace portafilter::patch_gradients {

inline constexpr int kThreads = 4 * kWarpgroupSize;
inline constexpr int kWarpRows = kBlock / kWarpsInGroup;
inline constexpr int kStepRows = 16;

struct Task {
  struct Matrix {
    // Where a block starts.
    struct Place {
      int run, column;
    };

    __device__ __forceinline__ Place PlaceOf(int block) const {
      const auto [index, in_run] = run_blocks.Divide(block);
      return {index, in_run * kBlock};
    }

    Divisor run_blocks, height;
    int run, runs;
  };

  TensorMap source_map, filter_map, out_map;
  TensorMap image_maps[kMostImages];
  Matrix source, target;
  int images;
  SoleRing ring;
  Divisor source_blocks, slices;
  int target_blocks;
  Divisor tile_width, tiles_across, height;
  int tiles, parts;
  float* partials;       // All of dW for each part.
  float* bias_partials;  // The source's columns for each part. Null for no db.
  float* partial_statistics;  // Null for none.
  Slope slope;
};

// The block's share of the target's columns and of the tiles.
struct Slice {
  __device__ __forceinline__ explicit Slice(const Task& task)
      : part(task.slices.Quotient(blockIdx.x)),
        index(blockIdx.x - part * task.slices.value()),
        first_block(index * task.target_blocks) {}

  int part, index, first_block;
};

// Of a tile's boxes.
struct Corner {
  __device__ __forceinline__ Corner(const Task& task, int tile) {
    // Beside a norm it goes backwards, since that goes forwards. Each then
    // starts on what the other left in the L2 cache.
    if (task.partial_statistics != nullptr) tile = task.tiles - 1 - tile;
    const auto [line, across] = task.tiles_across.Divide(tile);
    const auto [planes, own_y] = task.height.Divide(line);
    x = across * task.tile_width.value();
    y = own_y;
    plane = planes * task.tile_width.Quotient(kBlock);
  }

  // Calls copy(the coordinates of that block).
  template <typename Copy>
  __device__ __forceinline__ void Of(const Task& task,
                                     const Task::Matrix& matrix, int block,
                                     const Copy& copy) const {
    const auto [run, column] = matrix.PlaceOf(block);
    const auto [depth, height] = matrix.height.Divide(run);
    const int corner[5] = {column, x, height, depth * task.height.value() + y,
                           plane};
    copy(corner);
  }

  int x, y, plane;
};

// In a stage.
__device__ __forceinline__ int ImageBox(const Task& task, int image,
                                        int block) {
  return (task.source_blocks.value() + image * task.target_blocks + block) *
         kBlockBytes;
}

// One block of W or dW: where it starts among Y's and among X's columns.
template <bool kWritesX>
struct Product {
  __device__ __forceinline__ Product(const Task& task, const Slice& slice,
                                     int index) {
    const auto [target, source] = task.source_blocks.Divide(index);
    const auto in_source = task.source.PlaceOf(source);
    const auto in_target = task.target.PlaceOf(slice.first_block + target);
    x = kWritesX ? in_target : in_source;
    y = kWritesX ? in_source : in_target;
    const int source_box = source * kBlockBytes;
    const int target_box = ImageBox(task, kInputImage, target);
    x_box = kWritesX ? target_box : source_box;
    y_box = kWritesX ? source_box : target_box;
  }

  // Y has one run, so a block past its end is past W's too.
  __device__ __forceinline__ int first_filter(const Task& task) const {
    return y.run * (kWritesX ? task.source : task.target).run + y.column;
  }

  Task::Matrix::Place x, y;
  int x_box, y_box;  // In a stage.
};

__device__ __forceinline__ int Products(const Task& task) {
  return task.source_blocks.value() * task.target_blocks;
}

// A block whose rows lie along the sum, from that step on.
__device__ __forceinline__ uint64_t DownRows(uint32_t block, int step) {
  return Advanced(TransposedRows(block, kRowBytes, 8 * kRowBytes, 0),
                  step * kStepRows * kRowBytes / 16);
}

// Likewise one whose columns do.
__device__ __forceinline__ uint64_t AlongRows(uint32_t block, int step) {
  return Advanced(SwizzledRows(block, kRowBytes, 8 * kRowBytes),
                  step * kStepRows * 2 / 16);
}

}  // namespace portafilter::patch_gradients

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_TASK_H_
