// Copies a box of a tensor to shared memory, with zeros outside the tensor.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_BAND_STAGING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_BAND_STAGING_H_

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "core/cuda/ptx.h"
#include "operators/conv/solvers/kernels/depthwise_planar/band.h"
#include "operators/conv/solvers/kernels/depthwise_planar/planar.h"

namespace portafilter::planar {

// Where a spread-out position is in the tensor, or -1 between its values.
__device__ __forceinline__ int Unspread(const Divisor& spread, int position) {
  if (position < 0) return -1;
  const auto [index, between] = spread.Divide(position);
  return between == 0 ? index : -1;
}

// One thread's share of a column of the box.
template <typename Bits>
struct ColumnCopy {
  // Only starts the copies.
  template <int kBytes>
  __device__ __forceinline__ void Aligned() const {
    const int limit = Limit(column);
    const int from_step = row_step * from.row_stride;
    const int to_step = box.RowOffset(row_step);
    int at = (top + first_row) * from.row_stride + column;
    Bits* next = to + box.RowOffset(first_row);
#pragma unroll 4
    for (int i = 0; i < rows; ++i, at += from_step, next += to_step) {
      CopyAsync<kBytes>(next, plane + at, InRange(at, limit));
    }
  }

  // A word of two values from rows of an odd length.
  __device__ __forceinline__ void Unaligned() const {
    constexpr int kInFlight = 8;
    const int limits[2] = {Limit(column), Limit(column + 1)};
#pragma unroll 1
    for (int row = first_row; row < box.size.row; row += kInFlight * row_step) {
      uint32_t values[kInFlight][2] = {};
#pragma unroll
      for (int i = 0; i < 2 * kInFlight; ++i) {
        const int own = row + i / 2 * row_step;
        const int at = (top + own) * from.row_stride + column + i % 2;
        if (own < box.size.row && InRange(at, limits[i % 2])) {
          values[i / 2][i % 2] = plane[at];
        }
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int own = row + i * row_step;
        if (own >= box.size.row) break;
        *reinterpret_cast<uint32_t*>(to + box.RowOffset(own)) =
            values[i][0] | values[i][1] << 16;
      }
    }
  }

  // A word of a tensor that is spread out.
  __device__ __forceinline__ void Spread() const {
#pragma unroll 2
    for (int row = first_row; row < box.size.row; row += row_step) {
      const int y = fold == 0 ? Unspread(from.row_spread, top + row) : 0;
      const bool has_row = has_layer && InRange(y, from.size.row);
      Bits* word = to + box.RowOffset(row);
#pragma unroll
      for (int i = 0; i < static_cast<int>(4 / sizeof(Bits)); ++i) {
        const int x =
            Unspread(from.column_spread, column + i + (top + row) * fold);
        const bool valid = has_row && InRange(x, from.size.column);
        const Bits* value = plane + (valid ? y * from.row_stride + x : 0);
        if constexpr (sizeof(Bits) == 4) {
          CopyAsync<4>(word, value, valid);
        } else {
          word[i] = valid ? *value : 0;
        }
      }
    }
  }

  // Where the plane ends for a column, which is at once if it is outside.
  __device__ __forceinline__ int Limit(int x) const {
    return has_layer && (fold != 0 || InRange(x, from.size.column))
               ? from.size.row * from.size.column
               : 0;
  }

  const Volumes& from;
  const Box& box;
  const Bits* plane;
  Bits* to;
  bool has_layer;
  int fold, top, column, first_row, row_step, rows;
};

// The whole block calls it, and then commits and waits for the copies.
template <typename T>
__device__ __forceinline__ void Stage(const Volumes& from, const T* volume,
                                      const Point& origin, int fold,
                                      const Box& box, T* to) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint16_t>;
  const int bytes = from.vector * static_cast<int>(sizeof(T));
  const int run = bytes < 4 ? 2 : from.vector;
  const auto x = box.column_lanes.Divide(threadIdx.x);
  const auto y = box.row_lanes.Divide(x.quotient);
  if (y.quotient >= box.layer_lanes) return;
  const int rows = box.row_lanes.Quotient(box.size.row - y.remainder +
                                          box.row_lanes.value() - 1);
#pragma unroll 1
  for (int column = x.remainder * run; column < box.size.column;
       column += box.column_lanes.value() * run) {
#pragma unroll 1
    for (int layer = y.quotient; layer < box.size.layer;
         layer += box.layer_lanes) {
      int z = origin.layer + layer;
      if (from.spreads) z = Unspread(from.layer_spread, z);
      const bool has_layer = InRange(z, from.size.layer);
      const ColumnCopy<Bits> copy = {
          from,
          box,
          Settled(reinterpret_cast<const Bits*>(volume) +
                  (has_layer ? z * from.layer_stride : 0)),
          reinterpret_cast<Bits*>(to) + layer * box.layer_pitch + column,
          has_layer,
          fold,
          origin.row,
          origin.column + column,
          y.remainder,
          box.row_lanes.value(),
          rows};
      if (bytes == 16) {
        copy.template Aligned<16>();
      } else if (bytes == 8) {
        copy.template Aligned<8>();
      } else if (from.spreads) {
        copy.Spread();
      } else if (sizeof(T) == 4 || bytes == 4) {
        copy.template Aligned<4>();
      } else {
        copy.Unaligned();
      }
    }
  }
}

// Calls `function` with the band's steps as a constant.
template <typename Function>
auto DispatchSteps(const Band& band, const Function& function) {
  if (band.steps == 2) return function(std::integral_constant<int, 2>());
  if (band.steps == 3) return function(std::integral_constant<int, 3>());
  return function(std::integral_constant<int, 5>());
}

// Loads N registers of 8 x 8 matrices, two for each 16 bytes of the rows. The
// upper half of the warp gives addresses that are 16 bytes further on.
template <bool kTransposed, int N>
__device__ __forceinline__ void LoadRowOfMatrices(uint32_t (&to)[N],
                                                  const void* row) {
  const auto* bytes = static_cast<const std::byte*>(row);
#pragma unroll
  for (int i = 0; i + 4 <= N; i += 4) {
    uint32_t four[4];
    LoadMatrices<kTransposed>(four, bytes + 8 * i);
#pragma unroll
    for (int j = 0; j < 4; ++j) to[i + j] = four[j];
  }
  if constexpr (N % 4 != 0) {
    uint32_t two[2];
    LoadMatrices<kTransposed>(two, bytes + 8 * (N - 2));
    to[N - 2] = two[0];
    to[N - 1] = two[1];
  }
}

}  // namespace portafilter::planar

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_BAND_STAGING_H_
