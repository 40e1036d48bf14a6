// Fills the stages of a FilterTask, and sums Y on the way.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_WARPGROUP_FILTER_LOADER_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_WARPGROUP_FILTER_LOADER_H_

#include "operators/conv/solvers/common/indexing.h"
#include "operators/conv/solvers/warpgroup/filter_task.h"

namespace portafilter::warpgroup {

// Each loading warp sees to its share of the columns.
template <typename S>
inline constexpr int kLinesPerWarp = S::kColumns / kLoadingWarps;

template <typename T, typename S, int kBytes>
__device__ __forceinline__ void CopyLines(const FilterTask& task,
                                          const FilterJob<S>& job,
                                          const Sweep::Tile& tile,
                                          std::byte* to) {
  constexpr int kLanes = kLineBytes / kBytes;
  constexpr int kLinesAtOnce = kWarpSize / kLanes;
  const int byte = threadIdx.x % kLanes * kBytes;
  const int first_line = threadIdx.x / kWarpSize * kLinesPerWarp<S> +
                         threadIdx.x % kWarpSize / kLanes;
  // Lines past the group's last give sums that nothing reads.
  const int lines = task.y.group_channels - job.first_column - first_line;
  const int channel =
      job.group * task.y.group_channels + job.first_column + first_line;
  to += first_line * kLineBytes;
#pragma unroll 1
  for (int cell = byte / sizeof(T); cell < task.sweep.tile_cells;
       cell += kLineBytes / sizeof(T), to += S::kColumns * kLineBytes) {
    const bool inside = tile.first + cell < tile.end;
    const T* const from =
        Settled(task.y.Find<T>(channel, inside ? tile.first + cell : 0));
#pragma unroll
    for (int i = 0; i < kLinesPerWarp<S>; i += kLinesAtOnce) {
      if (i >= lines) continue;
      CopyAsync<kBytes>(
          to + i * kLineBytes + (byte ^ ((first_line + i) % 8 * 16)),
          from + i * task.y.plane.value(), inside);
    }
  }
}

// A loader adds up lines just before its warp writes over them. The blocks that
// load the same tiles of Y take turns.
template <typename T, typename S>
class LineSums {
 public:
  __device__ __forceinline__ LineSums(const FilterTask& task,
                                      const FilterJob<S>& job)
      : task_(task), job_(job), due_(job.first_tile + job.row_tile) {}

  // For the stage that is about to take tile `index`.
  __device__ __forceinline__ void AddSpent(int index, const std::byte* stage) {
    if (task_.bias_partials == nullptr || index - task_.ring.stages != due_)
      return;
    due_ += task_.row_tiles.value();
#pragma unroll 1
    for (int cell = 0; cell < task_.sweep.tile_cells;
         cell += kLineBytes / sizeof(T), stage += S::kColumns * kLineBytes) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const auto values = Packed<T, kPerVector<T>>::Load(
            reinterpret_cast<const T*>(stage + Line(i) * kLineBytes +
                                       threadIdx.x % kPieces * kSlotBytes));
        float sum = values[0];
#pragma unroll
        for (int v = 1; v < kPerVector<T>; ++v) sum += values[v];
        sums_[i] += sum;
      }
    }
    __syncwarp();
  }

  __device__ __forceinline__ void Finish(Ring& ring) {
    if (task_.bias_partials == nullptr) return;
    for (int i = 0; i < task_.ring.stages; ++i, ring.Advance()) {
      ring.WaitUntilEmpty();
      AddSpent(job_.end_tile + i, SharedPointer(ring.stage()));
    }
    float* const to = task_.bias_partials +
                      (job_.part * task_.row_tiles.value() + job_.row_tile) *
                          int64_t{task_.y.channels} +
                      job_.group * task_.y.group_channels + job_.first_column;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
#pragma unroll
      for (int distance = kPieces / 2; distance > 0; distance /= 2) {
        sums_[i] += __shfl_xor_sync(kAllLanes, sums_[i], distance);
      }
      if (threadIdx.x % kPieces == 0 &&
          job_.first_column + Line(i) < task_.y.group_channels) {
        to[Line(i)] = sums_[i];
      }
    }
  }

 private:
  static constexpr int kPieces = kLineBytes / kSlotBytes;
  static constexpr int kLinesAtOnce = kWarpSize / kPieces;
  static constexpr int kOwn = kLinesPerWarp<S> / kLinesAtOnce;

  static __device__ __forceinline__ int Line(int i) {
    return threadIdx.x / kWarpSize * kLinesPerWarp<S> + i * kLinesAtOnce +
           threadIdx.x % kWarpSize / kPieces;
  }

  const FilterTask& task_;
  const FilterJob<S>& job_;
  int due_;
  float sums_[kOwn] = {};
};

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
    for (int c = 0; c < kOctet; ++c) {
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
  const int slabs = task.band_taps.Quotient(last_unit) + 1 - job.first_slab;
  LineSums<T, S> bias(task, job);
  for (int index = job.first_tile; index < job.end_tile; ++index) {
    const Sweep::Tile tile = sweep.TileAt(index);
    const int origin = sweep.Origin(tile);
    const auto source_of = [&](int slab) {
      const auto [octet, band] = task.bands.Divide(job.first_slab + slab);
      return ChunkSource{job.group * task.x.group_channels +
                             task.x.ChunkStart(octet * kOctet, kOctet),
                         origin + sweep.BandShift(band)};
    };
    ring.WaitUntilEmpty();
    std::byte* const stage = SharedPointer(ring.stage());
    bias.AddSpent(index, stage);
    if (task.y_copy_bytes == 16) {
      CopyLines<T, S, 16>(task, job, tile, stage);
    } else {
      CopyLines<T, S, 4>(task, job, tile, stage);
    }
    if constexpr (sizeof(T) == 2) {
      TransposeChunks<T, kRegisters>(task.x, task.slots, slabs, source_of,
                                     stage + task.slabs_at);
    } else if (task.x.access == Source::Access::kQuads) {
      CopySlabs<kQuad>(task, slabs, source_of, stage + task.slabs_at);
    } else {
      CopySlabs<1>(task, slabs, source_of, stage + task.slabs_at);
    }
    ArriveAfterCopies(ring.full());
    // The last warps have the fewest slabs to copy.
#pragma unroll 1
    for (int cell = kLoaders - 1 - threadIdx.x; cell < sweep.tile_cells;
         cell += kLoaders) {
      const auto [slot, outside] =
          sweep.ReachOf(tile, origin, tile.first + cell);
      reinterpret_cast<uint2*>(stage + task.reaches_at)[cell] = {
          static_cast<uint32_t>(slot), outside};
    }
    Arrive(ring.full());
    ring.Advance();
  }
  CommitCopies();
  WaitForCopies<0>();
  bias.Finish(ring);
}

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_WARPGROUP_FILTER_LOADER_H_
