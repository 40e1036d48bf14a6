// Brings a factor of the product into shared memory, a stage of its depth at a
// time, and from there into fragments. For .cu files.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_FACTOR_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_FACTOR_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/cuda/divisor.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/kernels/patches/product.h"

namespace portafilter::patches {

inline constexpr int kStageSteps = 4;
template <typename T>
inline constexpr int kStepDepth = kWordsPerStep* kPerWord<T>;
template <typename T>
inline constexpr int kStageDepth = kStageSteps* kStepDepth<T>;

// A Dimension for kernels.
class Indexer {
 public:
  Indexer() = default;
  explicit Indexer(const Dimension& dimension)
      : size_(static_cast<int>(dimension.size)), count_(dimension.count) {
    for (int i = 0; i < Dimension::kMostDigits; ++i) {
      radices_[i] = Divisor(dimension.digits[i].radix);
      strides_[i] = static_cast<int>(dimension.digits[i].stride);
    }
  }

  // -1 past the end.
  __device__ __forceinline__ int Offset(int index) const {
    if (index >= size_) return -1;
    if (count_ <= 1) return index * strides_[0];
    int offset = 0;
#pragma unroll
    for (int i = 0; i < Dimension::kMostDigits - 1; ++i) {
      const auto [rest, digit] = radices_[i].Divide(index);
      offset += digit * strides_[i];
      index = rest;
    }
    return offset + index * strides_[Dimension::kMostDigits - 1];
  }

 private:
  int size_, count_;
  Divisor radices_[Dimension::kMostDigits];
  int strides_[Dimension::kMostDigits];
};

// A stage lies in its slot as it does in the tensor: along the depth if that is
// contiguous, or else along the rows. Padding keeps fragments clear of bank
// conflicts.
template <typename T>
struct Factor {
  static constexpr int kDepthPitch = kStageDepth<T> + kPerVector<T>;

  static constexpr int kBatch = 4;  // Copies whose offsets are read together.

  // The rows or the depth of a slot, as the copies go over it.
  struct Walk {
    bool is_depth;
    int pitch, size;
    int unit;  // What one copy covers.
  };

  Factor() = default;
  Factor(const Matrix& matrix, int alignment, int tile_rows, int threads)
      : rows(matrix.rows),
        depth(matrix.columns),
        group_stride(static_cast<int>(matrix.group_stride)),
        along_depth(matrix.columns.run() >= matrix.rows.run()),
        tile_rows(tile_rows),
        pitch(along_depth ? kDepthPitch : tile_rows + 8),
        slot_values(std::max(tile_rows * kDepthPitch,
                             kStageDepth<T> * (tile_rows + 8))) {
    const Matrix lines = along_depth ? matrix : matrix.Transposed();
    copy_length = lines.VectorLength(alignment / static_cast<int>(sizeof(T)));
    PlanCopies(lines.columns.run(), threads);
  }

  // Threads copy along the slot's lines, each keeping to one place in them.
  // Where memory goes on in the next line, each keeps to one line instead.
  void PlanCopies(int64_t run, int threads) {
    const Walk across = {along_depth, 1,
                         along_depth ? kStageDepth<T> : tile_rows, copy_length};
    const Walk down = {!along_depth, pitch,
                       along_depth ? tile_rows : kStageDepth<T>, 1};
    const bool interleaved = copy_length < kPerVector<T> && run > 1 && run <= 4;
    const int copies = across.size / copy_length;
    const int lanes = interleaved ? std::min(4, copies / kBatch)
                                  : std::min(copies, kWarpSize);
    lane_shift = std::countr_zero<unsigned>(lanes);
    lanes_inner = interleaved;
    outer = interleaved ? down : across;
    inner = interleaved ? across : down;
    outer_threads = interleaved ? threads / lanes : lanes;
    inner_threads =
        interleaved ? lanes : std::min(threads / lanes, down.size / kBatch);
  }

  // The tables have the offsets of the tile's rows and the stage's depth, or
  // -1.
  __device__ __forceinline__ void Load(const int* row_offsets,
                                       const int* depth_offsets,
                                       T* slot) const {
    const int* outers = outer.is_depth ? depth_offsets : row_offsets;
    const int* inners = outer.is_depth ? row_offsets : depth_offsets;
    if (copy_length == kPerVector<T>) {
      LoadBy<kPerVector<T>>(outers, inners, slot);
    } else if (copy_length == 2 * kPerWord<T>) {
      LoadBy<2 * kPerWord<T>>(outers, inners, slot);
    } else if (sizeof(T) == 4 || copy_length == 2) {
      LoadBy<kPerWord<T>>(outers, inners, slot);
    } else {
      LoadBy<1>(outers, inners, slot);
    }
  }

  template <int N>
  __device__ __forceinline__ void LoadBy(const int* outers, const int* inners,
                                         T* slot) const {
    const int lane = threadIdx.x & ((1 << lane_shift) - 1);
    const int line = threadIdx.x >> lane_shift;
    const int own = lanes_inner ? lane : line;
    if (own >= inner_threads) return;
    const int step = inner_threads * inner.unit;
#pragma unroll 1
    for (int o = (lanes_inner ? line : lane) * outer.unit; o < outer.size;
         o += outer_threads * outer.unit) {
      const int offset = outers[o];
      const T* from = data + offset;
      T* to = slot + o * outer.pitch + own * inner.unit * inner.pitch;
#pragma unroll 1
      for (int first = own * inner.unit; first < inner.size;
           first += kBatch * step) {
        int offsets[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i) offsets[i] = inners[first + i * step];
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          CopyValues<N>(to, from + offsets[i], (offset | offsets[i]) >= 0);
          to += step * inner.pitch;
        }
      }
    }
  }

  // 16 rows from `row` on, for one step. As an A fragment if kAsA, or else as
  // two B fragments.
  template <bool kAlongDepth, bool kAsA>
  __device__ __forceinline__ void LoadFragments(const T* slot, int row,
                                                int step,
                                                uint32_t (&words)[4]) const {
    const int lane = threadIdx.x % kWarpSize;
    const int first = step * kStepDepth<T>;
    // Which quarter of the 16 rows and the step's depth a matrix is.
    const auto down = [](int matrix) { return kAsA ? matrix % 2 : matrix / 2; };
    const auto deep = [](int matrix) { return kAsA ? matrix / 2 : matrix % 2; };
    if constexpr (kAlongDepth) {
      LoadMatrices<false>(
          words, slot + (row + down(lane / 8) * 8 + lane % 8) * kDepthPitch +
                     first + deep(lane / 8) * kPerVector<T>);
    } else if constexpr (sizeof(T) == 2) {
      LoadMatrices<true>(
          words, slot + (first + deep(lane / 8) * 8 + lane % 8) * pitch + row +
                     down(lane / 8) * 8);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        words[i] =
            __float_as_uint(slot[(first + deep(i) * 4 + lane % 4) * pitch +
                                 row + down(i) * 8 + lane / 4]);
      }
    }
  }

  // The sum over a stage of the row that has this thread's number. Whole warps
  // call it.
  __device__ __forceinline__ float SumRow(const T* slot) const {
    const int row = threadIdx.x;
    float sums[2] = {};
    if (along_depth) {
#pragma unroll 4
      for (int d = 0; d < kStageDepth<T>; d += kPerVector<T>) {
        const auto run =
            Packed<T, kPerVector<T>>::Load(slot + row * kDepthPitch + d);
#pragma unroll
        for (int i = 0; i < kPerVector<T>; ++i) sums[i % 2] += run[i];
      }
      return sums[0] + sums[1];
    }
    // Two threads read two rows together, and each takes half of the depth.
    const int odd = row % 2;
#pragma unroll 8
    for (int i = 0; i < kStageDepth<T> / 2; ++i) {
      const auto pair = Packed<T, 2>::Load(
          slot + (i / 4 * 8 + odd * 4 + i % 4) * pitch + row - odd);
      sums[0] += pair[0];
      sums[1] += pair[1];
    }
    return (odd ? sums[1] : sums[0]) +
           __shfl_xor_sync(kAllLanes, odd ? sums[0] : sums[1], 1);
  }

  const T* data = nullptr;
  Indexer rows, depth;
  int group_stride;
  bool along_depth;
  int copy_length;  // In values.
  Walk outer, inner;
  int outer_threads, inner_threads;
  int lane_shift;    // 2^this threads copy a line of the slot together.
  bool lanes_inner;  // Those are the inner threads.
  int tile_rows, pitch, slot_values;
  int first_slot = 0;  // In values, from the start of shared memory.
  // All of a block's tiles share it, so it stays, with a slot for each stage.
  bool resident = false;
};

}  // namespace portafilter::patches

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_FACTOR_H_
