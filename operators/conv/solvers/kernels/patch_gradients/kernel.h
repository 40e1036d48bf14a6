// A block is four warpgroups. One loads and sums db, two sum dW, and one
// computes the data pass. A stage has the source's blocks, and then the slice's
// of the target. The slice of W follows the stages, and then the results.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_KERNEL_H_

#include "operators/conv/solvers/common/box_sums.h"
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

    TensorMap map;
    Divisor run_blocks, height;
    int run, runs;
  };

  Matrix source, target;
  TensorMap filter_map, out_map;
  SoleRing ring;
  Divisor source_blocks, slices;
  int target_blocks;
  Divisor tile_width, tiles_across, height;
  int tiles, parts;
  float* partials;       // All of dW for each part.
  float* bias_partials;  // The source's columns for each part. Null for no db.
};

// The block's share of the target's columns and of the tiles.
struct Slice {
  __device__ __forceinline__ explicit Slice(const Task& task)
      : part(task.slices.Quotient(blockIdx.x)),
        index(blockIdx.x - part * task.slices.value()),
        first_block(index * task.target_blocks) {}

  int part, index, first_block;
};

// Of a box that starts `row` windows into a tile.
struct Corner {
  __device__ __forceinline__ Corner(const Task& task, int tile, int row) {
    const auto [line, across] = task.tiles_across.Divide(tile);
    const auto [planes, own_y] = task.height.Divide(line);
    const auto [own_plane, own_x] = task.tile_width.Divide(row);
    x = across * task.tile_width.value() + own_x;
    y = own_y;
    plane = planes * task.tile_width.Quotient(kBlock) + own_plane;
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
    const int target_box = task.source_blocks.value() + target;
    x_box = (kWritesX ? target_box : source) * kBlockBytes;
    y_box = (kWritesX ? source : target_box) * kBlockBytes;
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

template <bool kWritesX>
__device__ __forceinline__ void LoadTiles(const Task& task, BoxRing ring) {
  const Slice slice(task);
  const int source_blocks = task.source_blocks.value();
  for (int tile = slice.part; tile < task.tiles; tile += task.parts) {
    ring.Fill([&] {
      const Corner corner(task, tile, 0);
#pragma unroll 1
      for (int i = 0; i < source_blocks + task.target_blocks; ++i) {
        const bool is_source = i < source_blocks;
        const Task::Matrix& matrix = is_source ? task.source : task.target;
        corner.Of(task, matrix,
                  is_source ? i : slice.first_block + i - source_blocks,
                  [&](const int(&at)[5]) {
                    CopyBox(ring.stage() + i * kBlockBytes, matrix.map, at,
                            kBlockBytes, ring.barrier(kLoaded));
                  });
      }
      // W arrives with the first tile, and stays.
#pragma unroll 1
      for (int i = 0; tile == slice.part && i < Products(task); ++i) {
        const Product<kWritesX> product(task, slice, i);
        CopyBox(task.ring.other_bytes() + i * kBlockBytes, task.filter_map,
                {product.x.column, product.x.run, product.first_filter(task)},
                kBlockBytes, ring.barrier(kLoaded));
      }
    });
  }
}

// The warps of all slices share out the source's blocks.
template <typename T>
__device__ __forceinline__ void SumBias(const Task& task, int warp,
                                        BoxRing ring) {
  constexpr int kMostBlocks = (kMostProducts - 1) / kSummingWarps + 1;
  const Slice slice(task);
  const auto block_of = [&](int i) {
    return (i * kSummingWarps + warp) * task.slices.value() + slice.index;
  };
  BoxSums<T> sums[kMostBlocks];
  for (int tile = slice.part; tile < task.tiles; tile += task.parts) {
    ring.WaitUntil(kLoaded);
#pragma unroll
    for (int i = 0; i < kMostBlocks; ++i) {
      if (block_of(i) >= task.source_blocks.value()) continue;
#pragma unroll 4
      for (int row = 0; row < kBlock;
           row += BoxSums<T>::RowsAtOnce(kRowBytes)) {
        sums[i].Add(ring.stage() + block_of(i) * kBlockBytes +
                        (row + BoxSums<T>::OwnRow(kRowBytes)) * kRowBytes,
                    kRowBytes);
      }
    }
    ring.Leave(kSpent);
  }
  const Task::Matrix& source = task.source;
#pragma unroll
  for (int i = 0; i < kMostBlocks; ++i) {
    if (block_of(i) >= task.source_blocks.value()) continue;
    const auto [run, column] = source.PlaceOf(block_of(i));
    sums[i].Store(kRowBytes,
                  task.bias_partials +
                      (slice.part * source.runs + run) * source.run + column,
                  source.run - column);
  }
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

// Every second product from `first` on, of which there are kCount.
template <typename T, bool kWritesX, int kCount>
__device__ __forceinline__ void SumFilterGradient(const Task& task, int first,
                                                  BoxRing ring) {
  const Slice slice(task);
  float sums[kCount][kBlock / 2] = {};
  int tile = slice.part;
  SettleSums(sums);
#pragma unroll 1
  do {
    ring.WaitUntil(kLoaded);
    BeginProducts();
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Product<kWritesX> product(task, slice, first + 2 * i);
#pragma unroll
      for (int step = 0; step < kBlock / kStepRows; ++step) {
        WarpgroupMma<T, true>(sums[i],
                              DownRows(ring.stage() + product.y_box, step),
                              DownRows(ring.stage() + product.x_box, step));
      }
    }
    CommitProducts();
    SettleSums(sums);
    ring.Leave(kSpent);
    tile += task.parts;
  } while (tile < task.tiles);

  const Task::Matrix& x = kWritesX ? task.target : task.source;
  const int filters = (kWritesX ? task.source : task.target).run;
  const int lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (int i = 0; i < 2 * kCount; ++i) {
    const Product<kWritesX> product(task, slice, first + i / 2 * 2);
    const int filter = product.first_filter(task) + i % 2 * 8 + lane / 4 +
                       threadIdx.x / kWarpSize % kWarpsInGroup * kWarpRows;
    if (filter >= filters || product.x.run >= x.runs) continue;
    float* const to =
        task.partials + product.x.column + lane % 4 * 2 +
        ((int64_t{slice.part} * filters + filter) * x.runs + product.x.run) *
            x.run;
#pragma unroll
    for (int column = 0; column < kBlock; column += 8) {
      const float* pair = sums[i / 2] + column / 2 + i % 2 * 2;
      if (product.x.column + column < x.run) {
        *reinterpret_cast<float2*>(to + column) = {pair[0], pair[1]};
      }
    }
  }
}

// Each warp passes its rows through a buffer of its own.
template <typename T>
__device__ __forceinline__ void StoreResult(const Task& task,
                                            const float (&sums)[kBlock / 2],
                                            uint32_t buffer,
                                            const Corner& corner, int block) {
  const int lane = threadIdx.x % kWarpSize;
  if (LeadsWarp()) WaitForStores<kResultBuffers - 1>();
  __syncwarp();
#pragma unroll
  for (int column = 0; column < kBlock; column += 16) {
    uint32_t matrices[4];
#pragma unroll
    for (int m = 0; m < 4; ++m) {
      matrices[m] =
          PackPair<T>(sums[column / 2 + 2 * m], sums[column / 2 + 2 * m + 1]);
    }
    StoreMatrices(Swizzle(buffer + lane % kWarpRows * kRowBytes +
                              lane / kWarpRows * 16 + 2 * column,
                          kRowBytes),
                  matrices);
  }
  FenceForTensorCores();
  __syncwarp();
  if (!LeadsWarp()) return;
  corner.Of(task, task.target, block,
            [&](const int(&at)[5]) { StoreBox(buffer, task.out_map, at); });
}

template <typename T, bool kWritesX>
__device__ __forceinline__ void RunDataPass(const Task& task, int warp,
                                            BoxRing ring) {
  const Slice slice(task);
  const uint32_t filter = task.ring.other_bytes();
  const uint32_t buffers =
      filter + Products(task) * kBlockBytes + warp * kWarpRows * kRowBytes;
  int stored = 0;
  for (int tile = slice.part; tile < task.tiles; tile += task.parts) {
    const Corner corner(task, tile, warp * kWarpRows);
    uint32_t weights = filter;
    ring.WaitUntil(kLoaded);
#pragma unroll 1
    for (int block = 0; block < task.target_blocks; ++block) {
      float sums[1][kBlock / 2] = {};
      int source = 0;
      SettleSums(sums);
#pragma unroll 1
      do {
        BeginProducts();
#pragma unroll
        for (int step = 0; step < kBlock / kStepRows; ++step) {
          WarpgroupMma<T, false, kWritesX>(
              sums[0], AlongRows(ring.stage() + source * kBlockBytes, step),
              kWritesX ? DownRows(weights, step) : AlongRows(weights, step));
        }
        CommitProducts();
        weights += kBlockBytes;
      } while (++source < task.source_blocks.value());
      SettleSums(sums);
      ArriveIf(LeadsWarp() && block + 1 == task.target_blocks,
               ring.barrier(kSpent));
      StoreResult<T>(task, sums[0],
                     buffers + stored++ % kResultBuffers * kBlockBytes, corner,
                     slice.first_block + block);
      __syncwarp();
    }
    ring.Advance();
  }
  if (LeadsWarp()) WaitForStores<0>();
}

template <typename T, bool kWritesX>
__global__ void __launch_bounds__(kThreads, 1)
    PatchGradientsKernel(const __grid_constant__ Task task) {
  const bool sums_bias = task.bias_partials != nullptr;
  const BoxRing ring =
      task.ring.Start(1, (Products(task) > 1 ? 3 : 2) * kWarpsInGroup +
                             (sums_bias ? kSummingWarps : 0));
  const int warpgroup = UniformWarp() / kWarpsInGroup;
  const int warp = UniformWarp() % kWarpsInGroup;
  FollowEarlierKernel();
  if (warpgroup == 0) {
    LowerRegisterLimit<80>();
    if (warp == kSummingWarps) {
      LoadTiles<kWritesX>(task, ring);
    } else if (sums_bias) {
      SumBias<T>(task, warp, ring);
    }
  } else if (warpgroup == 1) {
    LowerRegisterLimit<80>();
    RunDataPass<T, kWritesX>(task, warp, ring);
  } else {
    RaiseRegisterLimit<176>();
    const int first = warpgroup - 2;
    const int count = (Products(task) + 1 - first) / 2;
    if (count == 1) SumFilterGradient<T, kWritesX, 1>(task, first, ring);
    if (count == 2) SumFilterGradient<T, kWritesX, 2>(task, first, ring);
    if (count == 3) SumFilterGradient<T, kWritesX, 3>(task, first, ring);
    if (count == 4) SumFilterGradient<T, kWritesX, 4>(task, first, ring);
  }
}

}  // namespace portafilter::patch_gradients

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_KERNEL_H_
