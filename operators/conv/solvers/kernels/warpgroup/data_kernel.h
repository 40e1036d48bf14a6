// A data pass as a product of outputs by columns, summed over channels and
// taps. A stage holds one tap group's range of a block of channels, and their
// weights.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_DATA_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_DATA_KERNEL_H_

#include "operators/conv/solvers/kernels/warpgroup/source.h"
#include "operators/conv/solvers/kernels/warpgroup/target.h"

namespace portafilter::warpgroup {

struct DataTask {
  Sweep sweep;
  Source source;
  HaloVectors halo_vectors;
  Target target;
  RingShape ring;
  int log_steps;  // That one tap takes for a block of channels. At least 1.
  int channel_blocks;
  Divisor column_tiles, column_tiles_per_group;
  int jobs;  // One for each tile and column tile.
  // By column tile, tap group, block of channels, tap, chunk and column.
  const std::byte* weights;
  int weight_bytes;   // Of a stage. They come first in it.
  const float* bias;  // Zeros if there is none.
};

template <typename T, int kRegisters>
__device__ __forceinline__ void LoadDataStages(const DataTask& task,
                                               Ring& ring) {
  const Sweep& sweep = task.sweep;
  const int log_chunks = task.log_steps + 1;
  for (int job = blockIdx.x; job < task.jobs; job += gridDim.x) {
    const auto [tile, column_tile] = task.column_tiles.Divide(job);
    const int first_channel = task.source.group_channels *
                              task.column_tiles_per_group.Quotient(column_tile);
    const int origin = sweep.Origin(sweep.TileAt(tile));
    const std::byte* weights =
        task.weights + int64_t{column_tile} * sweep.tap_groups *
                           task.channel_blocks * task.weight_bytes;
    for (int tap_group = 0; tap_group < sweep.tap_groups; ++tap_group) {
      const int tap_group_origin = origin + sweep.TapGroupShift(tap_group);
      for (int block = 0; block < task.channel_blocks; ++block) {
        const auto source_of = [&](int chunk) {
          const int channel = ((block << log_chunks) + chunk) * kPerVector<T>;
          return ChunkSource{
              first_channel + task.source.ChunkStart(channel, kPerVector<T>),
              tap_group_origin};
        };
        ring.WaitUntilEmpty();
        std::byte* const stage = SharedPointer(ring.stage());
        if (threadIdx.x == 0) {
          CopyBulk(stage, weights, task.weight_bytes, ring.full());
        }
        weights += task.weight_bytes;
        std::byte* const chunks = stage + task.weight_bytes;
        if (task.source.access == Source::Access::kChannelsLast) {
          CopyChunks<T>(task.source, task.halo_vectors, log_chunks, source_of,
                        chunks);
          ArriveAfterCopies(ring.full());
        } else {
          TransposeChunks<T, kRegisters>(task.source, task.halo_vectors,
                                         1 << log_chunks, source_of, chunks);
          Arrive(ring.full());
        }
        ring.Advance();
      }
    }
  }
  CommitCopies();
  WaitForCopies<0>();
}

// The addresses that a lane gives to LoadMatrices for two steps of one tap.
template <int kTiles>
struct RowAddresses {
  __device__ __forceinline__ void Find(const DataTask& task, const Ring& ring,
                                       const Sweep::Reach (&reaches)[kTiles],
                                       int first_tap, int step) {
    const Sweep::Tap tap =
        task.sweep.taps[first_tap + (step >> task.log_steps)];
    const int chunk =
        2 * (step & ((1 << task.log_steps) - 1)) + threadIdx.x % kWarpSize / 16;
    const uint32_t start = ring.stage() + task.weight_bytes +
                           chunk * task.halo_vectors.chunk_bytes;
#pragma unroll
    for (int m = 0; m < kTiles; ++m) {
      const uint32_t row =
          start +
          task.halo_vectors.Offset(reaches[m].halo_vector + tap.halo_vector);
      const bool inside = (reaches[m].outside & tap.bits) == 0;
      even[m] = inside ? row : ring.ZerosLike(row);
      odd[m] = inside ? row + 2 * task.halo_vectors.chunk_bytes : even[m];
    }
  }

  uint32_t even[kTiles];
  uint32_t odd[kTiles];
};

// All steps of one job are a single loop with no branch round a product. The
// assembler lets products overlap only then.
template <typename T, typename S, bool kRounds>
__device__ __forceinline__ void MultiplyJob(
    const DataTask& task, const Sweep::Reach (&reaches)[S::kTiles], Ring& ring,
    S& sums) {
  constexpr int kHalfBytes = S::kColumns * kVectorBytes;
  const int steps = task.sweep.group_taps << task.log_steps;  // Of a stage.
  int stages_left = task.channel_blocks * task.sweep.tap_groups;
  int step = 0;
  int block = 0;
  int first_tap = 0;
  uint32_t spent = 0;
  RowAddresses<S::kTiles> addresses;
  addresses.Find(task, ring, reaches, first_tap, step);
  sums.Settle();
#pragma unroll 1
  do {
    if (step == 0) ring.WaitUntilFull();
    const uint32_t columns = ring.stage() + step * 2 * kHalfBytes;
    typename S::Rows even;
    typename S::Rows odd;
#pragma unroll
    for (int m = 0; m < S::kTiles; ++m) {
      LoadMatrices<false>(even[m], SharedPointer(addresses.even[m]));
    }
    if constexpr (kRounds) RoundRows<S>(even);
    sums.template Add<T>(even, HalvedOperand(columns, kHalfBytes));
#pragma unroll
    for (int m = 0; m < S::kTiles; ++m) {
      LoadMatrices<false>(odd[m], SharedPointer(addresses.odd[m]));
    }
    if constexpr (kRounds) RoundRows<S>(odd);
    // While those loads are under way.
    if (step == 0 && spent != 0) Arrive(spent);
    step += 2;
    if (step == steps) {
      step = 0;
      --stages_left;
      spent = ring.empty();
      ring.Advance();
      if (++block == task.channel_blocks && stages_left > 0) {
        block = 0;
        first_tap += task.sweep.group_taps;
      }
    }
    addresses.Find(task, ring, reaches, first_tap, step);
    sums.template Add<T>(odd,
                         HalvedOperand(columns + 2 * kHalfBytes, kHalfBytes));
  } while (stages_left > 0);
  sums.Settle();
  Arrive(spent);
}

template <typename T, typename S, bool kRounds>
__device__ __forceinline__ void MultiplyDataStages(const DataTask& task,
                                                   Ring& ring) {
  const Sweep& sweep = task.sweep;
  const int lane = threadIdx.x % kWarpSize;
  for (int job = blockIdx.x; job < task.jobs; job += gridDim.x) {
    const auto [tile_index, column_tile] = task.column_tiles.Divide(job);
    const auto [group, in_group] =
        task.column_tiles_per_group.Divide(column_tile);
    const Sweep::Tile tile = sweep.TileAt(tile_index);
    const TargetTile<T, S> target(task.target, sweep, tile, group,
                                  in_group * S::kColumns);
    S sums;
    target.Start(task.bias + column_tile * S::kColumns, sums);

    // Of the rows whose addresses this lane gives to LoadMatrices.
    Sweep::Reach reaches[S::kTiles];
    const int origin = sweep.Origin(tile);
#pragma unroll
    for (int m = 0; m < S::kTiles; ++m) {
      reaches[m] = sweep.ReachOf(
          tile, origin,
          tile.first + task.target.OutputOfRow(2 * S::kTiles,
                                               2 * m + lane / 8 % 2, lane % 8));
    }
    MultiplyJob<T, S, kRounds>(task, reaches, ring, sums);
    target.Finish(sums);
  }
}

// kRounds is for floats that lie channels-last. They reach shared memory as
// they are, whereas a loader that transposes them also rounds them.
template <typename T, typename S, bool kRounds>
__global__ void __launch_bounds__(kThreads, 1)
    DataKernel(const __grid_constant__ DataTask task) {
  Ring ring(task.ring, kLoaders);
  FollowEarlierKernel();
  if (threadIdx.x < kLoaders) {
    LowerRegisterLimit<S::kLoaderRegisters>();
    LoadDataStages<T, S::kLoaderRegisters>(task, ring);
  } else {
    RaiseRegisterLimit<kRegistersOfBoth - S::kLoaderRegisters>();
    MultiplyDataStages<T, S, kRounds>(task, ring);
  }
}

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_DATA_KERNEL_H_
