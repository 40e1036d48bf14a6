// A tile of the wide tensor's positions, and the part of the thin tensor that
// their windows cover. For .cu files.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_WINDOWS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_WINDOWS_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/cuda/divisor.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/kernels/few_channels/layer.h"

namespace portafilter::few_channels {

// Of the kernels that use Windows.
inline constexpr int kWarps = 4;
inline constexpr int kThreads = kWarps * kWarpSize;

// Shared memory holds a plane of words for each word of channels and each tap
// of the depth axis. A term is one word of a window. It lies at the sum of a
// position's offset and its own, so a fragment is gathered with one addition.
// An odd 16-bit channel shares its words with itself, one tap further down.
class Windows {
 public:
  // A tile's width is a multiple of this.
  static constexpr int kColumnStep = 8;

  // A tile's first position in the wide tensor.
  struct Origin {
    int64_t sample;
    int slice, row, column;
  };

  // The cheapest shape of at most `positions`, given that they are computed
  // `granule` at a time.
  static Windows Choose(const Layer& layer, int positions, int granule) {
    double least = std::numeric_limits<double>::infinity();
    int best_rows = 1;
    int best_columns = kColumnStep;
    for (int columns = kColumnStep;
         columns <= positions && columns < layer.width.wide + kColumnStep;
         columns += kColumnStep) {
      const int rows = std::min(positions / columns, layer.height.wide);
      // Short runs of a planar tensor make poor use of cache lines.
      const double run_cost = layer.planar ? 1 + 6.0 / columns : 1;
      const double cost =
          (RoundUp(rows * columns, granule) * run_cost +
           0.05 * Covered(layer.height, rows) * Covered(layer.width, columns)) *
          CeilDiv(layer.height.wide, rows) * CeilDiv(layer.width.wide, columns);
      if (cost < least) {
        least = cost;
        best_rows = rows;
        best_columns = columns;
      }
    }
    return {layer, best_rows, best_columns};
  }

  __host__ __device__ int positions() const { return rows_ * columns_.value(); }
  __host__ __device__ int tiles() const { return tiles_; }
  __host__ __device__ int terms() const { return terms_; }
  __host__ __device__ size_t bytes() const {
    return RoundUp(4 * plane_ * planes_, 16);
  }

  __device__ __forceinline__ Origin OriginOf(int tile) const {
    const auto [line, across] = tiles_across_.Divide(tile);
    const auto [image, down] = tiles_down_.Divide(line);
    const auto [sample, slice] = slices_.Divide(image);
    return {sample, slice, down * rows_, across * columns_.value()};
  }

  // Position `index` of a tile and those after it in its row: where they start
  // in the sample, and how many lie inside the tensor, which may be negative.
  struct Run {
    int position, length;
  };
  __device__ __forceinline__ Run WideRun(const Layer& layer,
                                         const Origin& origin,
                                         int index) const {
    const auto [row, column] = columns_.Divide(index);
    const int y = origin.row + row;
    const int x = origin.column + column;
    if (row >= rows_ || y >= layer.height.wide) return {0, 0};
    return {(origin.slice * layer.height.wide + y) * layer.width.wide + x,
            layer.width.wide - x};
  }

  // In bytes. What is past the end gets the offset of something that is not.
  __device__ __forceinline__ int PositionOffset(const Layer& layer,
                                                int index) const {
    const auto [row, column] = columns_.Divide(index);
    return (row < rows_ ? row : 0) * row_bytes_ +
           column * (4 * layer.width.stride);
  }
  __device__ int TermOffset(const Layer& layer, int term) const {
    const Term parts = Split(term < terms_ ? term : 0);
    return 4 * (parts.plane * static_cast<int>(plane_) +
                parts.y * layer.height.dilation * pitch_ +
                parts.x * layer.width.dilation);
  }

  // Where in the first filter the factor of a term's element is, or -1.
  template <typename T>
  __device__ int FilterIndex(const Layer& layer, int term, int element) const {
    const Term parts = Split(term);
    const auto [word, z] = kernel_depth_.Divide(parts.plane);
    const bool odd = term >= whole_terms_;
    const int y = parts.y + (odd ? element : 0);
    if (term >= terms_ || y >= layer.height.kernel) return -1;
    return layer.FilterIndex(
        0, word * kPerWord<T> + (odd ? 0 : element),
        (z * layer.height.kernel + y) * layer.width.kernel + parts.x);
  }

  // FinishBlockCopies completes it. 16-bit values pass through registers,
  // kBatch positions a thread at a time.
  template <int kBatch, typename T>
  __device__ __forceinline__ void Load(const Layer& layer, const T* thin,
                                       const Origin& origin,
                                       uint32_t* words) const {
    const T* sample =
        thin + origin.sample * layer.channels * layer.thin_positions;
    const int word_step = static_cast<int>(plane_) * layer.depth.kernel;
#pragma unroll 1
    for (int tap = 0; tap < layer.depth.kernel; ++tap) {
      const Corner corner = CornerOf(layer, origin, tap);
#pragma unroll 1
      for (int channel = 0; channel < layer.channels; channel += 4) {
        LoadChannels<kBatch>(layer, sample + channel * channel_step_, corner,
                             layer.channels - channel, word_step,
                             words + tap * static_cast<int>(plane_) +
                                 channel / kPerWord<T> * word_step);
      }
    }
  }

  // Shortens the wait of a later Load.
  template <typename T>
  __device__ __forceinline__ void PrefetchTile(const Layer& layer,
                                               const T* thin, int tile) const {
    constexpr int kPerLine = 128 / sizeof(T);
    if (tile >= tiles_) return;
    const Origin origin = OriginOf(tile);
    const Corner corner = CornerOf(layer, origin, layer.depth.kernel - 1);
    const int step = position_step_;
    const int first = std::max(corner.x, 0);
    const int end =
        std::min(corner.x + thin_columns_.value(), layer.width.thin);
    if (!Inside(corner.z, layer.depth.thin) || first >= end) return;
    for (int line = threadIdx.x;
         line < thin_rows_.value() * (layer.planar ? layer.channels : 1);
         line += kThreads) {
      const auto [channel, row] = thin_rows_.Divide(line);
      if (!Inside(corner.y + row, layer.height.thin)) continue;
      const T* values =
          thin +
          (origin.sample * layer.channels + channel) * layer.thin_positions +
          (corner.z * layer.height.thin + corner.y + row) * layer.width.thin *
              step;
#pragma unroll 1
      for (int i = first * step; i < end * step; i += kPerLine) {
        Prefetch(values + i);
      }
      Prefetch(values + end * step - 1);
    }
  }

 private:
  // The first position that a tile covers in the thin tensor.
  struct Corner {
    int z, y, x;
  };

  struct Term {
    int plane, y, x;
  };

  Windows(const Layer& layer, int rows, int columns)
      : rows_(rows),
        columns_(columns),
        thin_rows_(Covered(layer.height, rows)),
        thin_columns_(Covered(layer.width, columns)),
        tiles_across_(CeilDiv(layer.width.wide, columns)),
        tiles_down_(CeilDiv(layer.height.wide, rows)),
        slices_(layer.depth.wide),
        kernel_width_(layer.width.kernel),
        kernel_height_(layer.height.kernel),
        odd_height_(CeilDiv(layer.height.kernel, 2)),
        kernel_depth_(layer.depth.kernel),
        tiles_(static_cast<int>(layer.batch * slices_.value() *
                                tiles_down_.value() * tiles_across_.value())),
        planes_(CeilDiv(layer.channels * layer.value_bytes, 4) *
                layer.depth.kernel),
        whole_planes_(layer.channels * layer.value_bytes / 4 *
                      layer.depth.kernel),
        whole_terms_(whole_planes_ * layer.height.kernel * layer.width.kernel),
        terms_(whole_terms_ + (planes_ - whole_planes_) * odd_height_.value() *
                                  layer.width.kernel),
        position_step_(layer.planar ? 1 : layer.channels),
        channel_step_(layer.planar ? layer.thin_positions : 1),
        row_factor_(UINT32_MAX / thin_columns_.value() + 1) {
    // Consecutive terms then fall in different banks, even across rows and
    // planes, and so do the positions that are gathered with them.
    const int skew = layer.width.kernel + 12;
    pitch_ = thin_columns_.value() + ((skew - thin_columns_.value()) & 15);
    row_bytes_ = 4 * layer.height.stride * pitch_;
    plane_ = int64_t{pitch_} * thin_rows_.value();
    plane_ += (int64_t{pitch_} * layer.height.kernel - plane_) & 31;
  }

  static int Covered(const Layer::Axis& axis, int positions) {
    return (positions - 1) * axis.stride + axis.reach();
  }

  static __device__ __forceinline__ bool Inside(int index, int size) {
    return static_cast<unsigned>(index) < static_cast<unsigned>(size);
  }

  static __device__ __forceinline__ Corner CornerOf(const Layer& layer,
                                                    const Origin& origin,
                                                    int tap) {
    return {origin.slice * layer.depth.stride + tap * layer.depth.dilation -
                layer.depth.pad,
            origin.row * layer.height.stride - layer.height.pad,
            origin.column * layer.width.stride - layer.width.pad};
  }

  __device__ Term Split(int term) const {
    const bool odd = term >= whole_terms_;
    const auto [line, x] =
        kernel_width_.Divide(odd ? term - whole_terms_ : term);
    const auto [plane, y] = (odd ? odd_height_ : kernel_height_).Divide(line);
    return odd ? Term{whole_planes_ + plane, 2 * y, x} : Term{plane, y, x};
  }

  // Up to four of the `left` channels that start at `channels`.
  template <int kBatch, typename T>
  __device__ __forceinline__ void LoadChannels(const Layer& layer,
                                               const T* channels,
                                               const Corner& corner, int left,
                                               int word_step,
                                               uint32_t* words) const {
    const int columns = thin_columns_.value();
    const int count = thin_rows_.value() * columns;
    const int height =
        Inside(corner.z, layer.depth.thin) ? layer.height.thin : 0;
    // Calls body(offset in a channel, offset in a plane, y, x is inside).
    const auto route = [&](int index, const auto& body) {
      const int row = static_cast<int>(__umulhi(index, row_factor_));
      const int column = index - row * columns;
      const unsigned y = corner.y + row;
      const unsigned x = corner.x + column;
      body(static_cast<int>(
               ((corner.z * layer.height.thin + y) * layer.width.thin + x) *
               position_step_),
           row * pitch_ + column, corner.y + row,
           Inside(corner.x + column, layer.width.thin));
    };
    if constexpr (sizeof(T) == 4) {
#pragma unroll 2
      for (int index = threadIdx.x; index < count; index += kThreads) {
        route(index, [&](int from, int to, int y, bool inside) {
#pragma unroll
          for (int c = 0; c < 4; ++c) {
            if (c >= left) continue;
            CopyAsync<4>(words + to + c * word_step,
                         channels + c * channel_step_ + from,
                         inside && Inside(y, height));
          }
        });
      }
    } else {
      // How far down the second value of each word is.
      const int downs[] = {left == 1 ? layer.height.dilation : 0,
                           left == 3 ? layer.height.dilation : 0};
      const T* sources[4];
#pragma unroll
      for (int w = 0; w < 2; ++w) {
        sources[2 * w] = channels + 2 * w * channel_step_;
        sources[2 * w + 1] =
            sources[2 * w] +
            (downs[w] == 0
                 ? channel_step_
                 : int64_t{downs[w]} * layer.width.thin * position_step_);
      }
      const int heights[] = {height, left > 2 ? height : 0};
#pragma unroll 1
      for (int first = threadIdx.x; first < count; first += kBatch * kThreads) {
        uint32_t bits[kBatch][4];
        int offsets[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          route(first + i * kThreads,
                [&](int from, int to, int y, bool inside) {
                  offsets[i] = to;
#pragma unroll
                  for (int c = 0; c < 4; ++c) {
                    const int own_y = c % 2 == 0 ? y : y + downs[c / 2];
                    bits[i][c] = inside && Inside(own_y, heights[c / 2])
                                     ? __ldg(&sources[c][from].bits)
                                     : 0;
                  }
                });
        }
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          if (first + i * kThreads >= count) continue;
          uint32_t* to = words + offsets[i];
          to[0] = __byte_perm(bits[i][0], bits[i][1], 0x5410);
          if (left > 2) {
            to[word_step] = __byte_perm(bits[i][2], bits[i][3], 0x5410);
          }
        }
      }
    }
  }

  int rows_;
  Divisor columns_, thin_rows_, thin_columns_;
  Divisor tiles_across_, tiles_down_, slices_;
  Divisor kernel_width_, kernel_height_, odd_height_, kernel_depth_;
  int tiles_, planes_;
  int whole_planes_, whole_terms_;  // Without those of an odd channel.
  int terms_;
  int position_step_, channel_step_;  // In the thin tensor.
  // Divides by thin_columns_ in one instruction; exact for any tile that fits.
  uint32_t row_factor_;
  int pitch_;      // Words from row to row.
  int row_bytes_;  // From the windows of one row of positions to the next.
  int64_t plane_;  // Wide, so that a tile too large to use is seen to be.
};

}  // namespace portafilter::few_channels

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_WINDOWS_H_
