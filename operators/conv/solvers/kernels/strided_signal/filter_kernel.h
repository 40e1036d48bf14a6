// dW. A stage has its boxes of X, and then two of Y.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_FILTER_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_FILTER_KERNEL_H_

#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/kernels/strided_signal/taps.h"

namespace portafilter::strided_signal {

struct FilterTask {
  TensorMap x_map, y_map;
  SoleRing ring;
  Taps taps;
  Divisor filter_tiles, channel_tiles, tap_groups, row_stretches;
  int channels, filters;
  int x_boxes, y_rows, y_box_bytes;
  int stretches, parts;
  float* partials;  // All of dW for each part, or null if there is one.
  void* dw;
  Blend blend;
};

// The block's share of dW and of the stretches.
template <int kTaps>
struct Slice {
  __device__ __forceinline__ explicit Slice(const FilterTask& task) {
    int rest = blockIdx.x;
    const auto peel = [&](const Divisor& count) {
      const auto [outer, index] = count.Divide(rest);
      rest = outer;
      return index;
    };
    first_filter = peel(task.filter_tiles) * kTileSide;
    first_channel = peel(task.channel_tiles) * kTileSide;
    first_tap = peel(task.tap_groups) * kTaps;
    part = rest;
    last_shift = task.taps.Shift(first_tap + kTaps - 1);
  }

  int first_filter, first_channel, first_tap, part, last_shift;
};

template <int kTaps>
__device__ __forceinline__ void LoadStretches(const FilterTask& task,
                                              BoxRing ring) {
  const Slice<kTaps> slice(task);
  for (int index = slice.part; index < task.stretches; index += task.parts) {
    ring.Fill([&] {
      const auto [sample, in_row] = task.row_stretches.Divide(index);
      const int pair = in_row * task.x_boxes * kBoxPairs;
#pragma unroll 1
      for (int i = 0; i < task.x_boxes; ++i) {
        CopyBox(ring.stage() + i * kXBoxBytes, task.x_map,
                {kStride * pair + i * kRowValues, slice.first_channel, sample},
                kXBoxBytes, ring.barrier(kLoaded));
      }
#pragma unroll 1
      for (int i = 0; i < kTileSide / kRowValues; ++i) {
        CopyBox(ring.stage() + task.x_boxes * kXBoxBytes + i * task.y_box_bytes,
                task.y_map,
                {slice.first_filter + i * kRowValues, pair - slice.last_shift,
                 sample},
                task.y_rows * kRowBytes, ring.barrier(kLoaded));
      }
    });
  }
}

// The first of a multiplying thread's two channels in the slice. The other is 8
// further on. With neighbouring ones, a half warp's loads would share banks.
__device__ __forceinline__ int OwnChannel() {
  const int row = threadIdx.x % kWarpSize / 4;
  return (threadIdx.x - kWarpgroupSize) / kWarpSize * 16 + row % 4 * 2 +
         row / 4;
}

template <typename T, int kTaps>
__device__ __forceinline__ void StoreSums(
    const FilterTask& task, const float (&sums)[kTaps][kTileSide / 2]) {
  const Slice<kTaps> slice(task);
  const int taps = task.taps.count;
  const auto for_each = [&](const auto& store) {
#pragma unroll
    for (int i = 0; i < kTileSide / 2; ++i) {
      const int filter =
          slice.first_filter + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
      const int channel = slice.first_channel + OwnChannel() + i / 2 % 2 * 8;
      if (filter >= task.filters || channel >= task.channels) continue;
      const int first =
          (filter * task.channels + channel) * taps + slice.first_tap;
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        if (slice.first_tap + tap < taps) store(first + tap, sums[tap][i]);
      }
    }
  };
  if (task.partials == nullptr) {
    for_each([&](int index, float sum) {
      task.blend.Store(sum, static_cast<T*>(task.dw) + index);
    });
  } else {
    float* const to = task.partials +
                      int64_t{slice.part} * task.filters * task.channels * taps;
    for_each([&](int index, float sum) { to[index] = sum; });
  }
}

template <typename T, int kTaps>
__device__ __forceinline__ void SumStretches(const FilterTask& task,
                                             BoxRing ring) {
  const Slice<kTaps> slice(task);
  // These pick a phase from two pairs, and say where a tap's rows of Y start.
  uint32_t selectors[kTaps];
  int y_starts[kTaps];
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) {
    const int own = slice.first_tap + tap;
    selectors[tap] = task.taps.Phase(own) == 0 ? 0x5410 : 0x7632;
    y_starts[tap] = (slice.last_shift - task.taps.Shift(own)) * kRowBytes / 16;
  }
  const uint32_t own_pairs =
      Swizzle(OwnChannel() * kRowBytes + threadIdx.x % 4 * 8, kRowBytes);
  float sums[kTaps][kTileSide / 2] = {};
  uint32_t rows[kTaps][4];
  uint32_t spent = 0;
  int index = slice.part;
  SettleSums(sums);
#pragma unroll 1
  do {
    ring.WaitUntil(kLoaded);
    uint64_t columns =
        TransposedRows(ring.stage() + task.x_boxes * kXBoxBytes, kRowBytes,
                       8 * kRowBytes, task.y_box_bytes);
    int step = 0;
#pragma unroll 1
    do {
      constexpr int kBoxSteps = kBoxPairs / kStepDepth;
      uint2 pairs[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        pairs[i] = *reinterpret_cast<const uint2*>(
            SharedPointer(ring.stage() + step / kBoxSteps * kXBoxBytes +
                          i % 2 * 8 * kRowBytes +
                          (own_pairs ^ (step % kBoxSteps * 64 + i / 2 * 32))));
      }
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        // This tap's last product has then let go of its rows.
        WaitForProducts<kTaps - 1>();
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          rows[tap][i] = __byte_perm(pairs[i].x, pairs[i].y, selectors[tap]);
          Pin(rows[tap][i]);
        }
        BeginProducts();
        WarpgroupMma<T, true>(sums[tap], rows[tap],
                              Advanced(columns, y_starts[tap]));
        CommitProducts();
      }
      ArriveIf(LeadsWarp() && spent != 0, spent);
      spent = 0;
      columns = Advanced(columns, kStepDepth * kRowBytes / 16);
    } while (++step < task.x_boxes * kBoxPairs / kStepDepth);
    spent = ring.barrier(kSpent);
    ring.Advance();
    index += task.parts;
  } while (index < task.stretches);
  SettleSums(sums);
  StoreSums<T>(task, sums);
}

template <typename T, int kTaps>
__global__ void __launch_bounds__(kThreads, 1)
    FilterKernel(const __grid_constant__ FilterTask task) {
  RunWarpgroups(
      task.ring, [&](BoxRing ring) { LoadStretches<kTaps>(task, ring); },
      [&](BoxRing ring) { SumStretches<T, kTaps>(task, ring); });
}

}  // namespace portafilter::strided_signal

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_FILTER_KERNEL_H_
