// A block is one warp that loads, one that stores, and two warpgroups that
// multiply. The results take the place of the center's box, and no warp reads
// what another writes there.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_KERNEL_H_

#include "operators/conv/solvers/kernels/halo_groups/products.h"

namespace portafilter::halo_groups {

inline constexpr int kThreads = kWarpgroupSize + kMultiplyingWarps * kWarpSize;

__device__ __forceinline__ void LoadTiles(const Task& task, BoxRing ring) {
  const Slab slab(task);
  for (int tile = slab.part; tile < task.tiles; tile += task.parts) {
    const Corner at(task, tile);
    ring.Fill([&] {
      CopyBox(ring.stage(), task.halo_map,
              {slab.first_channel, at.column - task.layer.columns.reach_back,
               at.row - task.layer.rows.reach_back, at.sample},
              task.halo_bytes, ring.barrier(kLoaded));
      if (!task.wgrad) return;
      CopyBox(ring.stage() + task.center_start, task.center_map,
              {slab.first_channel, at.column, at.row, at.sample},
              task.center_bytes, ring.barrier(kLoaded));
    });
  }
}

__device__ __forceinline__ void StoreTiles(const Task& task, BoxRing ring) {
  const Slab slab(task);
  for (int tile = slab.part; tile < task.tiles; tile += task.parts) {
    const Corner at(task, tile);
    ring.WaitUntil(kTransformed);
    if (task.data_pass && LeadsWarp()) {
      StoreBox(ring.stage() + task.center_start, task.out_map,
               {slab.first_channel, at.column, at.row, at.sample});
      WaitForStores<0>();
    }
    ring.Leave(kSpent);
  }
}

// A multiplying warp has one vector of channels, in its share of the units.
template <typename T, int kTaps, int kSpan>
class Multiplier {
 public:
  __device__ __forceinline__ Multiplier(const Task& task, int warp)
      : task_(task),
        slab_(task),
        shares_(task.vectors.Quotient(kMultiplyingWarps)),
        share_(task.vectors.Quotient(warp)),
        vector_(warp - share_ * task.vectors.value()),
        first_channel_(slab_.first_channel + vector_ * kVectorChannels) {
    if (task.data_pass) filter_.Load(task, first_channel_);
  }

  __device__ __forceinline__ void RunDataPass(BoxRing ring) const {
    const int channel = first_channel_ + Lane() % 4 * 2;
    const auto bias = task_.epilogue.Biases<T, 2>(exists() ? channel : 0);
    float statistics[4] = {};
    ForEachUnit(
        ring,
        [&](int tile, uint32_t stage, int first) {
          const Strip strip(task_, first + Lane() % kUnitStrips);
          UnitSums sums;
#pragma unroll
          for (int i = 0; i < 4 * kStripRows; ++i)
            sums[i / 4][i % 4] = bias[i % 2];
          filter_.Convolve(task_, stage + strip.halo + span_offset(), sums);
          task_.epilogue.ActivateAll<T>(
              reinterpret_cast<float(&)[4 * kStripRows]>(sums));
          Store(stage, strip, sums);
          if (task_.partial_statistics != nullptr) {
            AddStatistics(Corner(task_, tile), strip, sums, statistics);
          }
        },
        [&](int tile) {
          if (task_.partial_statistics != nullptr) {
            StoreStatistics(tile, channel, statistics);
          }
        });
  }

  __device__ __forceinline__ void RunGradients(BoxRing ring) const {
    FilterGradient<T, kTaps, kSpan> gradient;
    float bias_sums[4] = {};
    ForEachUnit(
        ring,
        [&](int /*tile*/, uint32_t stage, int first) {
          const Strip strip(task_, first + Lane() % kUnitStrips);
          if (task_.bias_partials != nullptr) SumBias(stage, strip, bias_sums);
          uint32_t center[kStripRows][2];
          LoadUnit(task_, stage + strip.center + vector_offset(),
                   task_.center_pitch, strip.is_spare, center);
          gradient.Correlate(
              task_,
              stage + Strip(task_, first + gradient.OwnStrip()).halo +
                  span_offset(),
              center);
          if (!task_.data_pass) return;
          UnitSums sums = {};
          filter_.Convolve(task_, stage + strip.halo + span_offset(), sums);
          Store(stage, strip, sums);
        },
        [](int /*tile*/) {});
    const Layer& layer = task_.layer;
    const int64_t line =
        int64_t{slab_.part * shares_ + share_} * layer.channels;
    gradient.Store(task_, first_channel_,
                   task_.partials + line * kTaps * kTaps * layer.group_width);
    if (task_.bias_partials != nullptr && exists() && Lane() < 4) {
      float* const to =
          task_.bias_partials + line + first_channel_ + 2 * Lane();
      to[0] = bias_sums[0];
      to[1] = bias_sums[1];
    }
  }

 private:
  __device__ __forceinline__ bool exists() const {
    return first_channel_ < task_.layer.channels;
  }
  // In a pixel.
  __device__ __forceinline__ int vector_offset() const { return 16 * vector_; }
  __device__ __forceinline__ int span_offset() const {
    return 16 * (vector_ & -kSpan);
  }

  // Calls take(tile, stage, first strip) for each unit, and finish(tile). The
  // shares go on taking turns from one tile to the next.
  template <typename Take, typename Finish>
  __device__ __forceinline__ void ForEachUnit(BoxRing& ring, const Take& take,
                                              const Finish& finish) const {
    int unit = share_;
#pragma unroll 1
    for (int tile = slab_.part; tile < task_.tiles; tile += task_.parts) {
      ring.WaitUntil(kLoaded);
      if (exists()) {
#pragma unroll 1
        for (; unit < task_.units; unit += shares_) {
          take(tile, ring.stage(), unit * kUnitStrips);
        }
        unit -= task_.units;
        finish(tile);
      }
      FenceForTensorCores();
      ring.Leave(kTransformed);
    }
  }

  __device__ __forceinline__ void Store(uint32_t stage, const Strip& strip,
                                        const UnitSums& sums) const {
#pragma unroll
    for (int row = 0; row < kStripRows; ++row) {
      const uint32_t pixels[] = {PackPair<T>(sums[row][0], sums[row][1]),
                                 PackPair<T>(sums[row][2], sums[row][3])};
      StoreMatrices(Swizzle(stage + strip.center + vector_offset() +
                                row * task_.center_pitch,
                            task_.row_bytes),
                    pixels);
    }
  }

  // As a product with ones, so every row of the sums has the result.
  __device__ __forceinline__ void SumBias(uint32_t stage, const Strip& strip,
                                          float (&sums)[4]) const {
    const Layer& layer = task_.layer;
    const int top = task_.sums_halo
                        ? strip.halo +
                              layer.rows.reach_back * task_.halo_pitch +
                              layer.columns.reach_back * task_.row_bytes
                        : strip.center;
    uint32_t rows[kStripRows][2];
    LoadUnit(task_, stage + top + vector_offset(),
             task_.sums_halo ? task_.halo_pitch : task_.center_pitch,
             strip.is_spare, rows);
    const uint32_t one = PackPair<T>(1, 1);
    const uint32_t ones[] = {one, one, one, one};
    float unit[4] = {};
#pragma unroll
    for (const auto& row : rows) Mma<T, 2>(unit, ones, row);
    sums[0] += unit[0];
    sums[1] += unit[1];
  }

  // For each of the lane's two channels, a sum and a sum of squares.
  __device__ __forceinline__ void AddStatistics(const Corner& corner,
                                                const Strip& strip,
                                                const UnitSums& sums,
                                                float (&statistics)[4]) const {
    const Layer& layer = task_.layer;
    const bool inside =
        !strip.is_spare && corner.column + strip.column < layer.columns.center;
    const int own_rows =
        inside ? layer.rows.center - corner.row - strip.row : 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int rows = __shfl_sync(kAllLanes, own_rows, 8 * half + Lane() / 4);
#pragma unroll
      for (int row = 0; row < kStripRows; ++row) {
        const uint32_t word = row < rows ? PackPair<T>(sums[row][2 * half],
                                                       sums[row][2 * half + 1])
                                         : 0;
        Packed<T, 2> rounded;
        memcpy(static_cast<void*>(&rounded), &word, sizeof(word));
#pragma unroll
        for (int c = 0; c < 2; ++c) {
          const float value = rounded[c];
          statistics[2 * c] += value;
          statistics[2 * c + 1] += value * value;
        }
      }
    }
  }

  // It leaves them zero.
  __device__ __forceinline__ void StoreStatistics(
      int tile, int channel, float (&statistics)[4]) const {
    Packed<float, 4> totals;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      totals[i] = statistics[i];
      statistics[i] = 0;
#pragma unroll
      for (int lanes = 4; lanes < kWarpSize; lanes *= 2) {
        totals[i] += __shfl_xor_sync(kAllLanes, totals[i], lanes);
      }
    }
    if (Lane() >= 4) return;
    totals.Store(
        task_.partial_statistics +
        2 * ((int64_t{tile} * shares_ + share_) * task_.layer.channels +
             channel));
  }

  const Task& task_;
  Slab slab_;
  int shares_, share_, vector_, first_channel_;
  Filter<T, kTaps, kSpan> filter_;
};

template <typename T, int kTaps, int kSpan, bool kGradients>
__global__ void __launch_bounds__(kThreads, 1)
    HaloGroupsKernel(const __grid_constant__ Task task) {
  if (threadIdx.x == 0) {
    *reinterpret_cast<uint4*>(SharedPointer(task.ring.other_bytes())) = {};
    PrefetchTensorMap(task.halo_map);
  }
  const BoxRing ring = task.ring.Start(kMultiplyingWarps, 1);
  const int warp = UniformWarp();
  FollowEarlierKernel();
  if (warp < kWarpsInGroup) {
    LowerRegisterLimit<40>();
    if (warp == 0) LoadTiles(task, ring);
    if (warp == 1) StoreTiles(task, ring);
  } else {
    RaiseRegisterLimit<232>();
    const Multiplier<T, kTaps, kSpan> multiplier(task, warp - kWarpsInGroup);
    if constexpr (kGradients) {
      multiplier.RunGradients(ring);
    } else {
      multiplier.RunDataPass(ring);
    }
  }
}

}  // namespace portafilter::halo_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_KERNEL_H_
