// A warp keeps 32 filters in registers, and streams rows of X past them. A row
// is one position. No value goes through shared memory: each lane loads whole
// vectors of X and W alike, and a sum does not mind the order of its terms.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_THIN_POINTWISE_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_THIN_POINTWISE_KERNEL_H_

#include "core/cuda/divisor.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/common/indexing.h"
#include "operators/conv/solvers/common/words.h"

namespace portafilter::thin_pointwise {

inline constexpr int kThreads = 128;
inline constexpr int kWarps = kThreads / kWarpSize;
inline constexpr int kFiltersPerWarp = 32;
// What four lanes load of a row at once.
inline constexpr int kChunkBytes = 64;

struct Task {
  int rows, channels, filters;
  Divisor slices;  // Of the filters. Neighbouring warps read the same rows.
  int streams;     // Of rows: that many warps have each slice.

  const void* x;
  const void* w;
  Epilogue epilogue;
};

// For rows of up to that many chunks.
template <int kRowChunks>
struct Depth {
  static constexpr int kChunks = kRowChunks;
  // Tiles of 16 rows that a warp loads at once.
  static constexpr int kTiles = kChunks <= 2 ? 2 : 1;
  static constexpr int kRows = 16 * kTiles;
  static constexpr int kResidentBlocks =
      kChunks == 1 ? 4 : (kChunks <= 3 ? 3 : 2);
};

template <typename T, typename D>
class Slice {
 public:
  __device__ __forceinline__ Slice(const Task& task, int slice)
      : task_(task), first_filter_(slice * kFiltersPerWarp) {
#pragma unroll
    for (int tile = 0; tile < kColumnTiles; ++tile) {
      const int filter = first_filter_ + ColumnInVectors<T>(8 * tile + g());
      LoadRow(task.w, filter, filter < task.filters, weights_[tile]);
      Round(weights_[tile]);
    }
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const int filter = first_filter_ + Start(v);
      Packed<T, kPerVector<T>> bias = {};
      if (filter < task.filters) {
        bias = task.epilogue.Biases<T, kPerVector<T>>(filter);
      }
      memcpy(static_cast<void*>(&bias_[v]), &bias, sizeof(bias));
    }
  }

  __device__ __forceinline__ void Convolve(int first_row) const {
    Words x[2 * D::kTiles][D::kChunks];
    Words residual[2 * D::kTiles][kVectors];
#pragma unroll
    for (int i = 0; i < 2 * D::kTiles; ++i) {
      const int row = first_row + 8 * i + g();
      const bool exists = row < task_.rows;
      LoadRow(task_.x, row, exists, x[i]);
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        residual[i][v] =
            LoadOwn(exists ? task_.epilogue.residual<T>() : nullptr, row, v);
      }
    }
#pragma unroll
    for (int i = 0; i < 2 * D::kTiles; i += 2) {
      Round(x[i]);
      Round(x[i + 1]);
      float sums[kColumnTiles][4];
#pragma unroll
      for (int n = 0; n < 4 * kColumnTiles; ++n) {
        sums[n / 4][n % 4] = ValueAt(bias_, n / 4 * 2 + n % 2);
      }
      Multiply(x[i], x[i + 1], sums);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float values[kOwn];
#pragma unroll
        for (int n = 0; n < kOwn; ++n) {
          values[n] = sums[n / 2][2 * half + n % 2];
        }
        task_.epilogue.Finish<T>(
            values, OwnOfRow{task_, first_row + 8 * (i + half) + g(),
                             first_filter_, residual[i + half]});
      }
    }
  }

 private:
  using Words = Packed<uint32_t, 4>;
  using Row = Words[D::kChunks];
  static constexpr int kColumnTiles = kFiltersPerWarp / 8;
  // A lane's share of a row of Y, in values and in vectors.
  static constexpr int kOwn = kFiltersPerWarp / 4;
  static constexpr int kVectors = kOwn / kPerVector<T>;

  static __device__ __forceinline__ int g() {
    return threadIdx.x % kWarpSize / 4;
  }
  // Where this lane's vector of that chunk starts.
  static __device__ __forceinline__ int Start(int chunk) {
    return (4 * chunk + threadIdx.x % 4) * kPerVector<T>;
  }

  static __device__ __forceinline__ Words LoadIf(bool wanted, const T* from) {
    uint4 bits = {};
    if (wanted) bits = __ldg(reinterpret_cast<const uint4*>(from));
    return {bits.x, bits.y, bits.z, bits.w};
  }

  static __device__ __forceinline__ float ValueAt(const Words (&own)[kVectors],
                                                  int n) {
    Packed<T, kPerVector<T>> values;
    memcpy(static_cast<void*>(&values), &own[n / kPerVector<T>], sizeof(Words));
    return values[n % kPerVector<T>];
  }

  static __device__ __forceinline__ void Round(Row& row) {
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int i = 0; i < 4 * D::kChunks; ++i) {
        row[i / 4][i % 4] = RoundToTf32(__uint_as_float(row[i / 4][i % 4]));
      }
    }
  }

  // Of X or W.
  __device__ __forceinline__ void LoadRow(const void* tensor, int row,
                                          bool exists, Row& to) const {
    const T* const from =
        static_cast<const T*>(tensor) + int64_t{row} * task_.channels;
#pragma unroll
    for (int chunk = 0; chunk < D::kChunks; ++chunk) {
      to[chunk] =
          LoadIf(exists && Start(chunk) < task_.channels, from + Start(chunk));
    }
  }

  // Of a tensor with Y's rows. Zeros if it is null.
  __device__ __forceinline__ Words LoadOwn(const void* tensor, int row,
                                           int v) const {
    const int filter = first_filter_ + Start(v);
    if (tensor == nullptr) return {};
    return LoadIf(
        filter < task_.filters,
        static_cast<const T*>(tensor) + int64_t{row} * task_.filters + filter);
  }

  __device__ __forceinline__ void Multiply(
      const Row& upper, const Row& lower,
      float (&sums)[kColumnTiles][4]) const {
#pragma unroll
    for (int word = 0; word < 4 * D::kChunks; word += 2) {
      const int chunk = word / 4;
      const int i = word % 4;
      const uint32_t a[] = {upper[chunk][i], lower[chunk][i],
                            upper[chunk][i + 1], lower[chunk][i + 1]};
#pragma unroll
      for (int tile = 0; tile < kColumnTiles; ++tile) {
        const uint32_t b[] = {weights_[tile][chunk][i],
                              weights_[tile][chunk][i + 1]};
        Mma<T, 2>(sums[tile], a, b);
      }
    }
  }

  // The location of a lane's sums, for the epilogue.
  struct OwnOfRow {
    // The residual was fetched along with X.
    __device__ __forceinline__ void Load(const T* /*tensor*/,
                                         float (&values)[kOwn]) const {
#pragma unroll
      for (int n = 0; n < kOwn; ++n) values[n] = ValueAt(residual, n);
    }

    __device__ __forceinline__ void Store(const float (&values)[kOwn],
                                          T* tensor) const {
      T* const to = tensor + int64_t{row} * task.filters;
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        const int filter = first_filter + Start(v);
        float vector[kPerVector<T>];
        memcpy(vector, values + v * kPerVector<T>, sizeof(vector));
        if (row < task.rows && filter < task.filters) {
          StoreRounded(vector, to + filter);
        }
      }
    }

    const Task& task;
    int row, first_filter;
    const Words (&residual)[kVectors];
  };

  const Task& task_;
  int first_filter_;
  Row weights_[kColumnTiles];
  Words bias_[kVectors];
};

template <typename T, typename D>
__device__ __forceinline__ void PrefetchRows(const Task& task, int first_row) {
  constexpr int kPerLine = 128 / sizeof(T);
  const T* const from =
      static_cast<const T*>(task.x) + int64_t{first_row} * task.channels;
  const int count =
      std::clamp(task.rows - first_row, 0, +D::kRows) * task.channels;
#pragma unroll 1
  for (int i = threadIdx.x % kWarpSize * kPerLine; i < count;
       i += kWarpSize * kPerLine) {
    Prefetch(from + i);
  }
}

template <typename T, typename D>
__global__ void __launch_bounds__(kThreads, D::kResidentBlocks)
    StreamRows(const __grid_constant__ Task task) {
  FollowEarlierKernel();
  const auto [stream, index] =
      task.slices.Divide(blockIdx.x * kWarps + threadIdx.x / kWarpSize);
  if (stream >= task.streams) return;
  const Slice<T, D> slice(task, index);
  const int step = task.streams * D::kRows;
#pragma unroll 1
  for (int row = stream * D::kRows; row < task.rows; row += step) {
    if (index == 0) PrefetchRows<T, D>(task, row + step);
    slice.Convolve(row);
  }
}

}  // namespace portafilter::thin_pointwise

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_THIN_POINTWISE_KERNEL_H_
