// The sweep of sweep.h on a GPU. For .cu files.
#ifndef PORTAFILTER_OPERATORS_FUSED_NORM_SWEEP_KERNEL_H_
#define PORTAFILTER_OPERATORS_FUSED_NORM_SWEEP_KERNEL_H_

#include <algorithm>
#include <cstdint>

#include "core/cuda/launch.h"
#include "operators/fused_norm/sweep.h"

namespace portafilter {

inline constexpr int kSweepThreads = 256;
inline constexpr int kResidentSweepBlocks = 2;

// A block is `rows` positions by `lanes` runs, and keeps to one slab of a
// sample's channels. The `parts` blocks of a slab take its rows in turn, so
// that the whole GPU moves through the tensor as one front.
struct SweepGrid {
  static SweepGrid Of(const SweepShape& shape, int run, int multiprocessors) {
    // Narrow slabs leave few parts to add up. Even ones start on a sector.
    constexpr int64_t kMostLanes = 32;
    const int64_t runs = shape.channels / run;
    const int64_t slabs =
        runs <= kMostLanes ? 1 : CeilDiv(runs, kMostLanes / 2);
    const auto lanes =
        static_cast<int>(slabs == 1 ? runs : RoundUp(CeilDiv(runs, slabs), 2));
    const int rows = kSweepThreads / lanes;
    const int64_t resident = int64_t{kResidentSweepBlocks} * multiprocessors;
    const int64_t parts = std::clamp<int64_t>(
        resident / (shape.samples * slabs), 1,
        std::min(shape.MostParts(), CeilDiv(shape.positions, rows)));
    return {shape.positions,
            runs,
            static_cast<unsigned>(slabs),
            static_cast<unsigned>(parts),
            lanes,
            rows};
  }

  int64_t positions;
  int64_t runs;
  unsigned slabs;
  unsigned parts;
  int lanes;
  int rows;
};

template <typename Pass>
__global__ void __launch_bounds__(kSweepThreads, kResidentSweepBlocks)
    SweepKernel(SweepGrid grid, Pass pass, SumPair* pairs) {
  FollowEarlierKernel();
  constexpr int kRun = Pass::kChannels;
  constexpr int kRows = Pass::kRowsInFlight;
  const int thread = threadIdx.x;
  const int lane = thread % grid.lanes;
  const int row = thread / grid.lanes;
  const int64_t first_run = int64_t{blockIdx.x % grid.slabs} * grid.lanes;
  const int64_t part = blockIdx.x / grid.slabs % grid.parts;
  const int64_t sample = blockIdx.x / grid.slabs / grid.parts;
  const int64_t run = first_run + lane;
  const int64_t first = part * grid.rows + row;
  const int64_t step = int64_t{grid.parts} * grid.rows;
  const bool busy =
      row < grid.rows && run < grid.runs && first < grid.positions;
  const int64_t count = busy ? CeilDiv(grid.positions - first, step) : 0;

  typename Pass::State state = {};
  if (busy) {
    int64_t at = (sample * grid.positions + first) * grid.runs + run;
    int64_t stride = step * grid.runs;
    // Summing goes backwards. It thus starts on what the last kernel left in
    // the L2 cache, and leaves there what the next one starts on.
    if constexpr (Pass::kSums) {
      at += (count - 1) * stride;
      stride = -stride;
    }
    state = pass.Begin((sample * grid.runs + run) * kRun, at);
    for (int64_t left = count; left > 0; left -= kRows, at += kRows * stride) {
      typename Pass::Row rows[kRows];
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        rows[i] = pass.Load(i < left ? at + i * stride : at);
      }
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (i < left) pass.Take(state, rows[i], at + i * stride);
      }
    }
  }

  if constexpr (Pass::kSums) {
    __shared__ SumPair sums[kSweepThreads * kRun];
    const int width = kRun * grid.lanes;
    if (row < grid.rows) {
#pragma unroll
      for (int c = 0; c < kRun; ++c) {
        sums[row * width + c * grid.lanes + lane] = pass.Sums(state, c, count);
      }
    }
    __syncthreads();
    // Here `row` is a channel of the run.
    if (row >= kRun || run >= grid.runs) return;
    SumPair total = {};
    for (int i = 0; i < grid.rows; ++i) {
      total.first += sums[i * width + thread].first;
      total.second += sums[i * width + thread].second;
    }
    const int64_t plane = (sample * grid.runs + run) * kRun + row;
    pairs[plane * grid.parts + part] = total;
  }
}

// Queues the sweep, and returns the number of parts.
template <typename Pass>
StatusOr<int64_t> LaunchSweep(const SweepShape& shape, const Pass& pass,
                              SumPair* pairs, int multiprocessors,
                              Stream stream) {
  const SweepGrid grid = SweepGrid::Of(shape, Pass::kChannels, multiprocessors);
  const int64_t blocks = shape.samples * grid.slabs * grid.parts;
  if (blocks > INT32_MAX) return Unsupported("there are too many samples");
  PF_RETURN_IF_ERROR(LaunchEarly(SweepKernel<Pass>,
                                 {static_cast<unsigned>(blocks), kSweepThreads},
                                 stream, grid, pass, pairs));
  return grid.parts;
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FUSED_NORM_SWEEP_KERNEL_H_
