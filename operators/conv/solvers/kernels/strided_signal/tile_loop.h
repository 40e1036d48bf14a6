// How a block of either data pass walks through its tiles and their stages.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_TILE_LOOP_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_TILE_LOOP_H_

#include "core/cuda/launch.h"
#include "operators/conv/solvers/kernels/strided_signal/taps.h"

namespace portafilter::strided_signal {

// Counted in tiles, across the channels that are written and along the row.
struct TilePlace {
  int across, along, sample;
};

class TileLoop {
 public:
  explicit TileLoop(const DataTiling& tiling)
      : ring_(tiling.ring),
        channel_tiles_(tiling.channel_tiles),
        row_tiles_(tiling.row_tiles),
        tiles_(tiling.tiles),
        stages_(tiling.stages) {}

  // The loading warp calls load(place, stage's number, ring). The others call
  // multiply(stage's address, release, sums), which calls release() once the
  // products of the stage before have finished, and then store(place, sums).
  template <typename Sums, typename Load, typename Multiply, typename Store>
  __device__ __forceinline__ void Run(const Load& load,
                                      const Multiply& multiply,
                                      const Store& store) const {
    RunWarpgroups(
        ring_, [&](BoxRing ring) { LoadTiles(ring, load); },
        [&](BoxRing ring) { MultiplyTiles<Sums>(ring, multiply, store); });
  }

 private:
  __device__ __forceinline__ TilePlace PlaceOf(int index) const {
    const auto [stretch, across] = channel_tiles_.Divide(index);
    const auto [sample, along] = row_tiles_.Divide(stretch);
    return {across, along, sample};
  }

  template <typename Load>
  __device__ __forceinline__ void LoadTiles(BoxRing ring,
                                            const Load& load) const {
    for (int index = blockIdx.x; index < tiles_; index += gridDim.x) {
      const TilePlace place = PlaceOf(index);
#pragma unroll 1
      for (int stage = 0; stage < stages_; ++stage) {
        ring.Fill([&] { load(place, stage, ring); });
      }
    }
  }

  template <typename Sums, typename Multiply, typename Store>
  __device__ __forceinline__ void MultiplyTiles(BoxRing ring,
                                                const Multiply& multiply,
                                                const Store& store) const {
    for (int index = blockIdx.x; index < tiles_; index += gridDim.x) {
      Sums sums = {};
      uint32_t spent = 0;
      int stage = 0;
      SettleSums(sums);
#pragma unroll 1
      do {
        ring.WaitUntil(kLoaded);
        multiply(
            ring.stage(), [&] { ArriveIf(LeadsWarp() && spent != 0, spent); },
            sums);
        spent = ring.barrier(kSpent);
        ring.Advance();
      } while (++stage < stages_);
      SettleSums(sums);
      ArriveIf(LeadsWarp(), spent);
      store(PlaceOf(index), sums);
    }
  }

  SoleRing ring_;
  Divisor channel_tiles_, row_tiles_;
  int tiles_, stages_;
};

inline LaunchShape ShapeOf(const DataTiling& tiling) {
  return {static_cast<unsigned>(tiling.grid), kThreads, tiling.ring.bytes()};
}

}  // namespace portafilter::strided_signal

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_TILE_LOOP_H_
