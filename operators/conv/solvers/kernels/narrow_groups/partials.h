// Writes a block's gradient tables to the workspace. For kernel.cu.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_PARTIALS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_PARTIALS_H_

#include "operators/conv/solvers/kernels/narrow_groups/tables.h"

namespace portafilter::narrow_groups {

// Writes this block's part of the worker's partial sums.
template <int kTaps>
__device__ __forceinline__ void StorePartials(const Task& task,
                                              SharedMemory shared) {
  const Tiling& tiling = task.tiling;
  float* part = task.partials + blockIdx.z * tiling.part_floats;
  const int partners = task.halo_width.value();
  const int slots =
      task.tap_columns * tiling.parts[kCenter].channels * partners;
#pragma unroll 1
  for (int i = threadIdx.x; i < slots; i += blockDim.x) {
    const auto [rest, partner] = task.halo_width.Divide(i / kBlockChannels);
    const auto [tap_column, block] = task.blocks[kCenter].Divide(rest);
    const int member = i % kBlockChannels;
    const int channel = block * kBlockChannels + member;
    if (channel >= LiveChannels(task, kCenter)) continue;
    const float* sums =
        shared.At<float>(tiling.tables.gradient) +
        (((rest * 2 + member % 2) * partners + partner) * 4 + member / 2) *
            kTaps;
    float totals[kTaps] = {};
#pragma unroll 1
    for (int copy = 0; copy < tiling.gradient_copies; ++copy) {
#pragma unroll
      for (int t = 0; t < kTaps; ++t)
        totals[t] += sums[copy * slots * kTaps + t];
    }
    const auto taps = TapOffsets<kTaps>(task, tap_column);
    const int weights = WeightOffset(task, channel, partner);
#pragma unroll
    for (int t = 0; t < kTaps; ++t) {
      if (taps[t] >= 0) part[weights + taps[t]] = totals[t];
    }
  }
}

// Likewise for the bias gradient. Each phase has a row of its own.
__device__ __forceinline__ void StoreSums(const Task& task,
                                          SharedMemory shared) {
  const Mapping& mapping = task.mapping;
  const Tiling& tiling = task.tiling;
  const int channels = tiling.parts[mapping.sums].channels;
  const int64_t row = blockIdx.z * gridDim.y + blockIdx.y;
  float* to = task.partials + gridDim.z * tiling.part_floats +
              row * tiling.sum_floats + blockIdx.x * channels;
#pragma unroll 1
  for (int i = threadIdx.x; i < LiveChannels(task, mapping.sums);
       i += blockDim.x) {
    float total = 0;
#pragma unroll 1
    for (int copy = 0; copy < tiling.sum_copies; ++copy) {
      total += shared.At<float>(tiling.tables.sums)[copy * channels + i];
    }
    to[i] = total;
  }
}

}  // namespace portafilter::narrow_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_PARTIALS_H_
