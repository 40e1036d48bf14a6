// Writes out the sums of a warp's task in the band's data pass.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_BAND_STORE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_BAND_STORE_H_

#include <cuda_runtime.h>

#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/kernels/depthwise_planar/band_staging.h"

namespace portafilter::planar {

inline constexpr int kScratchPitch = BandDataPass::kScratchPitch;

using Sums = float[kTaskSteps][4];

// Where a row of a task goes: its row's offset in the volume, and its column.
__device__ __forceinline__ int2 LocateRow(const BandDataPass& pass,
                                          const Point& origin, int line,
                                          int parity, int column) {
  const Band& band = pass.band;
  const Volumes& to = band.target;
  const auto [layer, pair] = pass.tiling.lines_per_layer.Divide(line);
  int z = origin.layer + layer;
  int y = origin.row + 2 * pair + parity;
  const int x = origin.column + column + y * band.fold;
  if (band.fold != 0) y = 0;
  if (to.spreads) {
    z = Unspread(to.layer_spread, z);
    y = Unspread(to.row_spread, y);
  }
  if (line >= pass.tiling.lines || !InRange(z, to.size.layer) ||
      !InRange(y, to.size.row)) {
    return {0, -kTaskColumns};
  }
  return {z * to.layer_stride + y * to.row_stride, x};
}

// Finishes 16 rows of sums, each followed by its place, with N to a lane.
template <typename T, int N>
__device__ __forceinline__ void StoreRows(const BandDataPass& pass,
                                          const float* scratch, int lane,
                                          const Epilogue& epilogue, int first) {
  constexpr int kLanesPerRow = kTaskColumns / N;
  const Volumes& to = pass.band.target;
  const int column = lane % kLanesPerRow * N;
  scratch += lane / kLanesPerRow * kScratchPitch;
  if (epilogue.only_stores() && !to.spreads) {
    T* const out = Settled(epilogue.out<T>() + first);
    constexpr int kAtOnce = 4;
#pragma unroll 1
    for (int row = 0; row < 16; row += kAtOnce * N) {
      int2 places[kAtOnce];
      Packed<T, N> values[kAtOnce];
#pragma unroll
      for (int r = 0; r < kAtOnce; ++r) {
        const float* from = scratch + (row + r * N) * kScratchPitch;
        places[r] = *reinterpret_cast<const int2*>(from + kTaskColumns);
        const auto sums = Packed<float, N>::Load(from + column);
#pragma unroll
        for (int i = 0; i < N; ++i) values[r][i] = T(sums[i]);
      }
#pragma unroll
      for (int r = 0; r < kAtOnce; ++r) {
        const int x = places[r].y + column;
        T* address = Settled(out + (places[r].x + x));
        if (InRange(x, to.size.column)) values[r].Store(address);
      }
    }
    return;
  }
#pragma unroll 1
  for (int row = 0; row < 16; row += N) {
    const float* from = scratch + row * kScratchPitch;
    const int2 place = *reinterpret_cast<const int2*>(from + kTaskColumns);
    const int x = Unspread(to.column_spread, place.y + column);
    if (!InRange(x, to.size.column)) continue;
    auto sums = Packed<float, N>::Load(from + column);
    epilogue.Finish<T>(sums.values, VectorAt{first + place.x + x});
  }
}

// Goes through shared memory, since a lane holds only 2 columns of every 8.
// `first` is the index of the volume in the output.
template <typename T>
__device__ __forceinline__ void StoreTask(const BandDataPass& pass,
                                          Sums (&sums)[2], const int2& place,
                                          float* scratch, int lane,
                                          const Epilogue& epilogue, int first) {
#pragma unroll 1
  for (int half = 0; half < 2; ++half) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 2 * kTaskSteps; ++i) {
      float(&d)[4] = sums[i % 2][i / 2];
      *reinterpret_cast<float2*>(scratch +
                                 (i % 2 * 8 + lane / 4) * kScratchPitch +
                                 i / 2 * kStep + lane % 4 * 2) = {d[0], d[1]};
      d[0] = d[2];
      d[1] = d[3];
    }
    if (lane / 16 == half) {
      *reinterpret_cast<int2*>(scratch + lane % 16 * kScratchPitch +
                               kTaskColumns) = place;
    }
    __syncwarp();
    if (pass.band.target.vector >= 4) {
      StoreRows<T, 4>(pass, scratch, lane, epilogue, first);
    } else if (pass.band.target.vector == 2) {
      StoreRows<T, 2>(pass, scratch, lane, epilogue, first);
    } else {
      StoreRows<T, 1>(pass, scratch, lane, epilogue, first);
    }
  }
}

}  // namespace portafilter::planar

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_BAND_STORE_H_
