// Fills the stages of a FilterTask.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_FILTER_LOADER_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_FILTER_LOADER_H_

#include "operators/conv/solvers/common/indexing.h"
#include "operators/conv/solvers/kernels/warpgroup/filter_lines.h"

namespace portafilter::warpgroup {

template <int kFloats, typename SourceOf>
__device__ __forceinline__ void CopySlabs(const FilterTask& task, int slabs,
                                          const SourceOf& source_of,
                                          std::byte* to) {
#pragma unroll 1
  for (int item = threadIdx.x; item < slabs * task.slab_copies.value();
       item += kLoaders) {
    const auto [slab, copy] = task.slab_copies.Divide(item);
    const ChunkSource source = source_of(slab);
    const float* const from = Settled(task.x.Find<float>(
        source.channel,
        task.x.Within(source.origin + copy * kFloats, kFloats)));
    std::byte* const row = to + slab * task.slab_bytes + copy * kFloats * 4;
#pragma unroll
    for (int c = 0; c < kUnitChannels; ++c) {
      CopyAsync<4 * kFloats>(row + c * (task.slab_bytes >> 3),
                             from + c * task.x.plane.value());
    }
  }
}

template <typename T, typename S, int kRegisters>
__device__ __forceinline__ void LoadFilterStages(const FilterTask& task,
                                                 Ring& ring) {
  const Sweep& sweep = task.sweep;
  const FilterJob<S> job(task);
  const int last_unit = std::min(job.first_unit() + job.kUnits, task.units) - 1;
  const int slabs = task.group_taps.Quotient(last_unit) + 1 - job.first_slab;
  LineSums<T, S> bias(task, job);
  for (int index = job.first_tile; index < job.end_tile; ++index) {
    const Sweep::Tile tile = sweep.TileAt(index);
    const int origin = sweep.Origin(tile);
    const auto source_of = [&](int slab) {
      const auto [channel_set, tap_group] =
          task.tap_groups.Divide(job.first_slab + slab);
      return ChunkSource{
          job.group * task.x.group_channels +
              task.x.ChunkStart(channel_set * kUnitChannels, kUnitChannels),
          origin + sweep.TapGroupShift(tap_group)};
    };
    std::byte* const stage = SharedPointer(ring.stage());
    const auto claim_stage = [&] {
      ring.WaitUntilEmpty();
      bias.AddSpent(index, stage);
    };
    if constexpr (sizeof(T) == 2) {
      claim_stage();
      if (task.y_copy_bytes == 16) {
        CopyLines<T, S, 16>(task, job, tile, stage);
      } else {
        CopyLines<T, S, 4>(task, job, tile, stage);
      }
      TransposeChunks<T, kRegisters>(task.x, task.halo_vectors, slabs,
                                     source_of, stage + task.slabs_at);
      ArriveAfterCopies(ring.full());
    } else {
      const auto copy_slabs = [&] {
        claim_stage();
        if (task.x.access == Source::Access::kQuads) {
          CopySlabs<kQuad>(task, slabs, source_of, stage + task.slabs_at);
        } else {
          CopySlabs<1>(task, slabs, source_of, stage + task.slabs_at);
        }
        ArriveAfterCopies(ring.full());
      };
      if (task.y_copy_bytes == 16) {
        RoundLines<S, 16>(task, job, tile, stage, copy_slabs);
      } else {
        RoundLines<S, 4>(task, job, tile, stage, copy_slabs);
      }
    }
    // The last warps have the fewest slabs to copy.
#pragma unroll 1
    for (int output = kLoaders - 1 - threadIdx.x; output < sweep.tile_outputs;
         output += kLoaders) {
      const auto [halo_vector, outside] =
          sweep.ReachOf(tile, origin, tile.first + output);
      reinterpret_cast<uint2*>(stage + task.reaches_at)[output] = {
          static_cast<uint32_t>(halo_vector), outside};
    }
    Arrive(ring.full());
    ring.Advance();
  }
  CommitCopies();
  WaitForCopies<0>();
  bias.Finish(ring);
}

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_FILTER_LOADER_H_
