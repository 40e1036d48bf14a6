// The kernel of a Product. Each block walks over its tiles with one pipeline of
// copies, so the next tile is on its way while this one is stored.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_PRODUCT_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_PRODUCT_KERNEL_H_

#include <cuda_runtime.h>

#include <cstdint>

#include "operators/conv/solvers/kernels/patches/task.h"

namespace portafilter::patches {

// Shared memory ends with tables of one word for each thread: the factors' row
// offsets and their depth offsets, each twice over, since they are written
// while the last ones are read; the output's row and column offsets; and the
// bias.
inline constexpr int kDepthTables = 4;
inline constexpr int kOutputTables = 6;
inline constexpr int kTables = 9;
inline constexpr int kDepthEntries = 64;  // For each factor.

constexpr int MostThreads(int strips) { return strips == 4 ? 256 : 128; }
constexpr int LeastBlocks(int strips) { return strips == 4 ? 1 : 5 - strips; }

// A warp's first row and column in the tile.
template <int kStrips, typename T>
__device__ __forceinline__ int2 WarpCorner(const Task<T>& task) {
  const int warp = threadIdx.x / kWarpSize;
  return {(warp >> task.warp_shift) * 16 * kStrips,
          (warp & ((1 << task.warp_shift) - 1)) * kWarpColumns};
}

template <bool kAAlongDepth, bool kBAlongDepth, typename T, int kStrips>
__device__ __forceinline__ void MultiplyStage(const Task<T>& task,
                                              const Cursor<T>& cursor,
                                              Strip (&sums)[kStrips]) {
  const Factor<T>& left = task.factors[0];
  const Factor<T>& right = task.factors[1];
  const int2 corner = WarpCorner<kStrips>(task);
  const T* left_slot = cursor.SlotOf(left);
  const T* right_slot = cursor.SlotOf(right);
#pragma unroll(kStrips == 4 ? kStageSteps : 2)
  for (int step = 0; step < kStageSteps; ++step) {
    uint32_t a[kStrips][4];
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      left.template LoadFragments<kAAlongDepth, true>(
          left_slot, corner.x + 16 * strip, step, a[strip]);
      RoundOperands<T>(a[strip]);
    }
#pragma unroll
    for (int f = 0; f < kFragments; f += 2) {
      uint32_t both[4];
      right.template LoadFragments<kBAlongDepth, false>(
          right_slot, corner.y + 8 * f, step, both);
      RoundOperands<T>(both);
      const uint32_t b[2][2] = {{both[0], both[1]}, {both[2], both[3]}};
#pragma unroll
      for (int i = 0; i < 2 * kStrips; ++i) {
        Mma<T, 2>(sums[i / 2][f + i % 2], a[i / 2], b[i % 2]);
      }
    }
  }
}

template <typename T, int kStrips>
__device__ __forceinline__ void Multiply(const Task<T>& task,
                                         const Cursor<T>& cursor,
                                         Strip (&sums)[kStrips]) {
  if (task.factors[0].along_depth) {
    if (task.factors[1].along_depth) {
      MultiplyStage<true, true>(task, cursor, sums);
    } else {
      MultiplyStage<true, false>(task, cursor, sums);
    }
  } else if (task.factors[1].along_depth) {
    MultiplyStage<false, true>(task, cursor, sums);
  } else {
    MultiplyStage<false, false>(task, cursor, sums);
  }
}

// `bias` starts at the warp's first row, or first column if `by_column`.
template <int kStrips>
__device__ __forceinline__ void AddBias(const float* bias, bool by_column,
                                        Strip (&sums)[kStrips]) {
  const int lane = threadIdx.x % kWarpSize;
  if (by_column) {
#pragma unroll
    for (int i = 0; i < 4 * kFragments; ++i) {
      const float value = bias[i / 4 * 8 + lane % 4 * 2 + i % 2];
#pragma unroll
      for (Strip& strip : sums) strip[i / 4][i % 4] += value;
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < 4 * kStrips; ++i) {
    const float value = bias[i / 2 * 8 + lane / 4];
#pragma unroll
    for (auto& fragment : sums[i / 4]) fragment[i % 4] += value;
  }
}

template <typename Out, int kStrips>
__device__ __forceinline__ void StoreStrips(
    const Output& output, const Strip (&sums)[kStrips], std::byte* staging,
    const int* row_offsets, const int* column_offsets, const Epilogue& epilogue,
    Out* out) {
  auto* stage =
      reinterpret_cast<Out*>(staging + threadIdx.x / kWarpSize * kStripBytes);
#pragma unroll 1
  for (int strip = 0; strip < kStrips; ++strip) {
    // Registers cannot be indexed, and the rest of the body is long.
#pragma unroll
    for (int i = 0; i < kStrips; ++i) {
      if (i == strip) output.Stage(sums[i], stage);
    }
    __syncwarp();
    output.Store(stage, row_offsets + 16 * strip, column_offsets, epilogue,
                 out);
    __syncwarp();
  }
}

// `own_bias` is this thread's value of the bias, or its part of the gradient.
template <typename T, int kStrips>
__device__ __forceinline__ void FinishTile(const Task<T>& task,
                                           const Cursor<T>& cursor,
                                           float own_bias, int* tables,
                                           Strip (&sums)[kStrips]) {
  const Output& output = task.output;
  const Tile tile = task.TileAt(cursor.number);
  int* row_offsets = tables;
  int* column_offsets = tables + blockDim.x;
  auto* bias = reinterpret_cast<float*>(tables + 2 * blockDim.x);
  row_offsets[threadIdx.x] =
      task.OwnOffset(output.dimensions[0], tile, 0, output.group_stride);
  column_offsets[threadIdx.x] =
      task.OwnOffset(output.dimensions[1], tile, 1, 0);
  bias[threadIdx.x] = own_bias;
  __syncthreads();

  const int2 corner = WarpCorner<kStrips>(task);
  const Epilogue& epilogue = task.epilogue;
  if (epilogue.has_bias()) {
    AddBias(bias + (task.biased == 0 ? corner.x : corner.y), task.biased == 1,
            sums);
  }
  if (task.bias_partials != nullptr) {
    const int at = task.OwnOffset(task.bias_index, tile, task.biased,
                                  task.bias_group_stride);
    const int64_t part =
        tile.part * task.bias_turns.value() + tile.index(1 - task.biased);
    if (at >= 0)
      task.bias_partials[part * task.bias_part_stride + at] = own_bias;
  }
  auto* staging =
      reinterpret_cast<std::byte*>(cursor.SlotOf(task.factors[task.staging]));
  float* partials = task.partials + tile.part * task.part_stride;
  row_offsets += corner.x;
  column_offsets += corner.y;
  T* const out = epilogue.out<T>();
  if constexpr (sizeof(T) == 4) {
    StoreStrips(output, sums, staging, row_offsets, column_offsets, epilogue,
                out != nullptr ? out : partials);
  } else if (out != nullptr) {
    StoreStrips(output, sums, staging, row_offsets, column_offsets, epilogue,
                out);
  } else {
    StoreStrips<float>(output, sums, staging, row_offsets, column_offsets,
                       Epilogue(), partials);
  }
}

// Reads the bias at a tile's first stage, or adds a stage to its gradient.
template <typename T>
__device__ __forceinline__ void UpdateBias(const Task<T>& task,
                                           const Cursor<T>& cursor,
                                           float& own_bias) {
  const Epilogue& epilogue = task.epilogue;
  if (epilogue.has_bias() && cursor.fresh) {
    const int at = task.OwnOffset(task.bias_index, task.TileAt(cursor.number),
                                  task.biased, task.bias_group_stride);
    if (at >= 0) own_bias = epilogue.Bias<T>(at);
  }
  const Factor<T>& summed = task.factors[task.biased];
  if (task.bias_partials != nullptr &&
      static_cast<int>(threadIdx.x) < summed.tile_rows &&
      task.bias_turns.Divide(cursor.stage).remainder ==
          task.TileAt(cursor.number).index(1 - task.biased)) {
    own_bias += summed.SumRow(cursor.SlotOf(summed));
  }
}

template <typename T, int kStrips>
__global__ void __launch_bounds__(MostThreads(kStrips), LeastBlocks(kStrips))
    ProductKernel(const __grid_constant__ Task<T> task) {
  FollowEarlierKernel();
  int* tables = reinterpret_cast<int*>(
      reinterpret_cast<T*>(DynamicSharedMemory()) + task.first_table);
  Cursor<T> copies(task);
  Cursor<T> products(task);
  // Where two warps share a scheduler, one copies while the other multiplies.
  const int copy_turn = threadIdx.x / (4 * kWarpSize);
  int table = 0;
  Strip sums[kStrips] = {};
  float own_bias = 0;
  for (int lead = task.slots - 1; products.number < task.tiles; --lead) {
    const bool copying = copies.number < task.tiles;
    if (copying && copies.fresh) {
      table ^= 2;
      const Tile tile = task.TileAt(copies.number);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        tables[(table + i) * blockDim.x + threadIdx.x] = task.OwnOffset(
            task.factors[i].rows, tile, i, task.factors[i].group_stride);
      }
    }
    int* depths = tables + (kDepthTables + (lead & 1)) * blockDim.x;
    if (const int depth = threadIdx.x % kDepthEntries;
        copying && depth < kStageDepth<T> && threadIdx.x < 2 * kDepthEntries) {
      depths[threadIdx.x] =
          task.factors[threadIdx.x / kDepthEntries].depth.Offset(
              copies.stage * kStageDepth<T> + depth);
    }
    if (task.slots == 2) {
      WaitForCopies<0>();
    } else {
      WaitForCopies<1>();
    }
    __syncthreads();
#pragma unroll 1
    for (int turn = 0; turn < 2; ++turn) {
      if (turn == copy_turn) {
#pragma unroll 1
        for (int i = 0; i < 2 && copying; ++i) {
          const Factor<T>& factor = task.factors[i];
          if (factor.resident && copies.number != blockIdx.x) continue;
          factor.Load(tables + (table + i) * blockDim.x,
                      depths + i * kDepthEntries, copies.SlotOf(factor));
        }
        CommitCopies();
      } else if (lead <= 0) {
        UpdateBias(task, products, own_bias);
        Multiply(task, products, sums);
      }
    }
    copies.Advance(task);
    if (lead > 0) continue;
    if (products.stage + 1 == products.end_stage) {
      FinishTile(task, products, own_bias, tables + kOutputTables * blockDim.x,
                 sums);
      own_bias = 0;
#pragma unroll
      for (int i = 0; i < kStrips * kFragments * 4; ++i) {
        sums[i / (4 * kFragments)][i / 4 % kFragments][i % 4] = 0;
      }
    }
    products.Advance(task);
  }
}

}  // namespace portafilter::patches

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_PRODUCT_KERNEL_H_
