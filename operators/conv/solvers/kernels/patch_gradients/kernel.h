// A block is four warpgroups, of which one loads and sums db. Backwards, two
// sum dW and one computes the data pass. Forwards, all three compute that.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_KERNEL_H_

#include "operators/conv/solvers/common/box_sums.h"
#include "operators/conv/solvers/kernels/patch_gradients/data_pass.h"

namespace portafilter::patch_gradients {

template <bool kWritesX>
__device__ __forceinline__ void LoadTiles(const Task& task, BoxRing ring) {
  const Slice slice(task);
  for (int tile = slice.part; tile < task.tiles; tile += task.parts) {
    ring.Fill([&] {
      const Corner corner(task, tile);
      const auto copy = [&](const Task::Matrix& matrix, int block,
                            const TensorMap& map, int box) {
        corner.Of(task, matrix, block, [&](const int(&at)[5]) {
          CopyBox(ring.stage() + box, map, at, kBlockBytes,
                  ring.barrier(kLoaded));
        });
      };
#pragma unroll 1
      for (int i = 0; i < task.source_blocks.value(); ++i) {
        copy(task.source, i, task.source_map, i * kBlockBytes);
      }
#pragma unroll 1
      for (int image = 0; image < task.images; ++image) {
#pragma unroll 1
        for (int i = 0; i < task.target_blocks; ++i) {
          copy(task.target, slice.first_block + i, task.image_maps[image],
               ImageBox(task, image, i));
        }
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

// The warps that have nothing to load. For db, those of all slices share out
// the source's blocks.
template <typename T>
__device__ __forceinline__ void SumBiasAndStore(const Task& task, int warp,
                                                bool stores, BoxRing ring) {
  constexpr int kMostBlocks = (kMostProducts - 1) / kSummingWarps + 1;
  const Slice slice(task);
  const auto block_of = [&](int i) {
    return (i * kSummingWarps + warp) * task.slices.value() + slice.index;
  };
  const int blocks =
      task.bias_partials == nullptr ? 0 : task.source_blocks.value();
  BoxSums<T> sums[kMostBlocks];
  for (int tile = slice.part; tile < task.tiles; tile += task.parts) {
    ring.WaitUntil(kLoaded);
#pragma unroll
    for (int i = 0; i < kMostBlocks; ++i) {
      if (block_of(i) >= blocks) continue;
#pragma unroll 4
      for (int row = 0; row < kBlock;
           row += BoxSums<T>::RowsAtOnce(kRowBytes)) {
        sums[i].Add(ring.stage() + block_of(i) * kBlockBytes +
                        (row + BoxSums<T>::OwnRow(kRowBytes)) * kRowBytes,
                    kRowBytes);
      }
    }
    if (stores) StoreResultsInStage(task, tile, ring);
    ring.Leave(kSpent);
  }
  const Task::Matrix& source = task.source;
#pragma unroll
  for (int i = 0; i < kMostBlocks; ++i) {
    if (block_of(i) >= blocks) continue;
    const auto [run, column] = source.PlaceOf(block_of(i));
    sums[i].Store(kRowBytes,
                  task.bias_partials +
                      (slice.part * source.runs + run) * source.run + column,
                  source.run - column);
  }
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

template <typename T, bool kWritesX, Mode kMode>
__global__ void __launch_bounds__(kThreads, 1)
    PatchGradientsKernel(const __grid_constant__ Task task) {
  constexpr bool kInPlace = ResultBuffers(kMode) == 0;
  const int helpers =
      task.bias_partials != nullptr ? kSummingWarps : (kInPlace ? 1 : 0);
  const int warpgroups = (Products(task) > 1 ? 2 : 1) + (kInPlace ? 0 : 1);
  const BoxRing ring =
      task.ring.Start(kWarpsInGroup, warpgroups * kWarpsInGroup + helpers);
  const int warpgroup = UniformWarp() / kWarpsInGroup;
  const int warp = UniformWarp() % kWarpsInGroup;
  FollowEarlierKernel();
  if (warpgroup == 0) {
    LowerRegisterLimit<64>();
    if (warp == kSummingWarps) {
      LoadTiles<kWritesX>(task, ring);
    } else if (warp < helpers) {
      SumBiasAndStore<T>(task, warp, kInPlace && warp == 0, ring);
    }
  } else if (warpgroup == 1) {
    LowerRegisterLimit<96>();
    DataPass<T, kWritesX, kMode>(task, 0, warp).Run(ring);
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

template <typename T, bool kWritesX>
__global__ void __launch_bounds__(kThreads, 1)
    PatchStatisticsKernel(const __grid_constant__ Task task) {
  const BoxRing ring =
      task.ring.Start(1, DataGroups(Mode::kForward) * kWarpsInGroup);
  const int warpgroup = UniformWarp() / kWarpsInGroup;
  const int warp = UniformWarp() % kWarpsInGroup;
  FollowEarlierKernel();
  if (warpgroup > 0) {
    DataPass<T, kWritesX, Mode::kForward>(task, warpgroup - 1, warp).Run(ring);
  } else if (warp == 0) {
    LoadTiles<kWritesX>(task, ring);
  }
}

}  // namespace portafilter::patch_gradients

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_KERNEL_H_
