// Y. The positions lie along M. A thread reads four pairs of X at once, and
// picks each tap's phase in its registers for four neighbouring outputs. A
// stage has a box of X for each warp, and then one of W for each tap.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_FORWARD_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_FORWARD_KERNEL_H_

#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/kernels/strided_signal/forward_tiling.h"
#include "operators/conv/solvers/kernels/strided_signal/tile_loop.h"

namespace portafilter::strided_signal {

struct ForwardTask {
  TensorMap x_map, w_map;
  TileLoop loop;
  int filters, length;
  Epilogue epilogue;
};

template <typename T, int kTaps, int kFilters>
class ForwardPass {
 public:
  __device__ __forceinline__ explicit ForwardPass(const ForwardTask& task)
      : task_(task) {}

  __device__ __forceinline__ void Run() const {
    Rows rows;
    task_.loop.Run<Sums>(
        [&](const TilePlace& place, int stage, const BoxRing& ring) {
          LoadStage(TileAt(place), stage * kStageChannels, ring);
        },
        [&](uint32_t stage, const auto& release, Sums& sums) {
#pragma unroll
          for (int step = 0; step < kStageChannels / kStepDepth; ++step) {
            Step(stage, step, rows, sums);
            // That step has waited for all products of the last stage.
            if (step == 0) release();
          }
        },
        [&](const TilePlace& place, const Sums& sums) {
          Store(TileAt(place), sums);
        });
  }

 private:
  static constexpr Margins kMargins = Margins::Of(kTaps);
  static constexpr int kBoxBytes = kStageChannels * kRowBytes;
  static constexpr int kWeightRowBytes = 2 * kStageChannels;
  static constexpr int kTapBytes = kFilters * kWeightRowBytes;
  static constexpr int kRunPositions = kStride * kRun;

  // Output j of a run is row j % 2 of fragment j / 2.
  using Sums = float[kRun / 2][kFilters / 2];
  using Rows = uint32_t[kTaps][kRun / 2][4];

  struct Tile {
    int first_filter, first_output, sample;  // With the margin.
  };

  // What a run reads of two neighbouring channels.
  struct Window {
    // Both channels, at a position counted from the run's first.
    __device__ __forceinline__ uint32_t At(int position) const {
      if (position < 0) return before;
      if (position == kRunPositions) return after;
      return __byte_perm(pairs[0][position / 2], pairs[1][position / 2],
                         position % 2 == 0 ? 0x5410 : 0x7632);
    }

    uint32_t pairs[2][kRun];
    uint32_t before, after;
  };

  // Among those that multiply.
  static __device__ __forceinline__ int thread() {
    return threadIdx.x - kWarpgroupSize;
  }

  static __device__ __forceinline__ Tile TileAt(const TilePlace& place) {
    return {place.across * kFilters,
            place.along * kMargins.outputs() - kMargins.before, place.sample};
  }

  __device__ __forceinline__ void LoadStage(const Tile& tile, int channel,
                                            const BoxRing& ring) const {
#pragma unroll 1
    for (int i = 0; i < kTileBoxes; ++i) {
      CopyBox(
          ring.stage() + i * kBoxBytes, task_.x_map,
          {kStride * tile.first_output + i * kRowValues, channel, tile.sample},
          kBoxBytes, ring.barrier(kLoaded));
    }
#pragma unroll 1
    for (int tap = 0; tap < kTaps; ++tap) {
      CopyBox(ring.stage() + kTileBoxes * kBoxBytes + tap * kTapBytes,
              task_.w_map, {channel, tap, tile.first_filter}, kTapBytes,
              ring.barrier(kLoaded));
    }
  }

  // The positions beside a run are in other lanes, or else in the next box.
  static __device__ __forceinline__ Window Read(uint32_t stage, int channel) {
    const int box = thread() / kWarpSize;
    const int run = thread() % kWarpSize / 4;
    const auto address = [&](int in_box, int row, int position) {
      return SharedPointer(
          stage + in_box * kBoxBytes +
          Swizzle((channel + row) * kRowBytes + 2 * position, kRowBytes));
    };
    const auto both = [&](int in_box, int position) -> uint32_t {
      const auto* low =
          reinterpret_cast<const uint16_t*>(address(in_box, 0, position));
      const auto* high =
          reinterpret_cast<const uint16_t*>(address(in_box, 1, position));
      return __byte_perm(*low, *high, 0x5410);
    };
    Window window = {};
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const uint4 pairs = *reinterpret_cast<const uint4*>(
          address(box, row, run * kRunPositions));
      memcpy(window.pairs[row], &pairs, sizeof(pairs));
    }
    // The margins get any value there.
    if constexpr (kMargins.before > 0) {
      const uint32_t outside = both(std::max(box - 1, 0), kRowValues - 1);
      const uint32_t inside =
          __shfl_up_sync(kAllLanes, window.At(kRunPositions - 1), 4);
      window.before = run == 0 ? outside : inside;
    }
    if constexpr (kMargins.after > 0) {
      const uint32_t outside = both(std::min(box + 1, kTileBoxes - 1), 0);
      const uint32_t inside = __shfl_down_sync(kAllLanes, window.At(0), 4);
      window.after = run == kRowValues / kRunPositions - 1 ? outside : inside;
    }
    return window;
  }

  static __device__ __forceinline__ void Step(uint32_t stage, int step,
                                              Rows& rows, Sums& sums) {
    const int channel = step * kStepDepth + thread() % 4 * 2;
    const Window windows[2] = {Read(stage, channel), Read(stage, channel + 8)};
    const uint64_t weights = SwizzledRows(stage + kTileBoxes * kBoxBytes,
                                          kWeightRowBytes, 8 * kWeightRowBytes);
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      // This tap's last products have then let go of their rows.
      WaitForProducts<kTaps - 1>();
#pragma unroll
      for (int i = 0; i < 2 * kRun; ++i) {
        const int output = i / 2;
        uint32_t& word = rows[tap][output / 2][i % 2 * 2 + output % 2];
        word = windows[i % 2].At(kStride * output + tap - CentringPad(kTaps));
        Pin(word);
      }
      BeginProducts();
#pragma unroll
      for (int m = 0; m < kRun / 2; ++m) {
        WarpgroupMma<T>(
            sums[m], rows[tap][m],
            Advanced(weights, (tap * kTapBytes + step * 2 * kStepDepth) / 16));
      }
      CommitProducts();
    }
  }

  __device__ __forceinline__ void Store(const Tile& tile,
                                        const Sums& sums) const {
    const int in_tile = thread() / 4 * kRun;
    const int output = tile.first_output + in_tile;
    if (in_tile < kMargins.before || in_tile >= kTileOutputs - kMargins.after ||
        output >= task_.length) {
      return;
    }
    const Epilogue& epilogue = task_.epilogue;
#pragma unroll
    for (int i = 0; i < kFilters / 4; ++i) {
      const int filter =
          tile.first_filter + i / 2 * 8 + thread() % 4 * 2 + i % 2;
      const float bias = epilogue.Bias<T>(std::min(filter, task_.filters - 1));
      float values[kRun];
#pragma unroll
      for (int j = 0; j < kRun; ++j) {
        values[j] = sums[j / 2][i / 2 * 4 + j % 2 * 2 + i % 2] + bias;
      }
      epilogue.Clamp(values);
      const int64_t row = int64_t{tile.sample} * task_.filters + filter;
      StoreWordsIf(filter < task_.filters,
                   epilogue.out<T>() + row * task_.length + output,
                   {PackPair<T>(values[0], values[1]),
                    PackPair<T>(values[2], values[3])});
    }
  }

  const ForwardTask& task_;
};

template <typename T, int kTaps, int kFilters>
__global__ void __launch_bounds__(kThreads, 1)
    ForwardKernel(const __grid_constant__ ForwardTask task) {
  ForwardPass<T, kTaps, kFilters>(task).Run();
}

}  // namespace portafilter::strided_signal

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_FORWARD_KERNEL_H_
