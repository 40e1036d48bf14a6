// A thread walks down a tile of rows, with a few channels and columns. It keeps
// their filters and the unfinished sums in registers, so it reads each row
// once.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_NHWC_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_NHWC_KERNEL_H_

#include "core/cuda/divisor.h"
#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/common/indexing.h"
#include "operators/conv/solvers/common/quick_activation.h"
#include "operators/conv/solvers/common/words.h"

namespace portafilter::depthwise_nhwc {

inline constexpr int kThreads = 128;

// Either data pass, as a window that slides over the source.
struct Task {
  struct Axis {
    int source, target, pad;
  };

  Axis rows, columns;
  int channels;
  bool flipped;  // Whether the window meets the taps in reverse.
  int tile_rows;
  Divisor channel_groups, strips, row_tiles;
  int threads;

  const void* source;
  const void* filter;
  Epilogue epilogue;
  Activation activation;
  float* partial_statistics;  // A row for each strip of a row tile, or null.
};

// The kernel's size and stride, and one thread's share of a row.
template <int kSide, int kStep>
struct Window {
  static constexpr int kSize = kSide;
  static constexpr int kStride = kStep;
  static constexpr int kTaps = kSize * kSize;
  static constexpr int kChannels = kSize == 3 ? 4 : 2;
  static constexpr int kColumns = kStride == 1 ? 4 : 2;
  static constexpr int kSpan = (kColumns - 1) * kStride + kSize;
  // How many rows of the target one step adds to.
  static constexpr int kOpen = (kSize + kStride - 1) / kStride;
  static constexpr int kResidentBlocks = kSize == 7 ? 2 : 3;
};

// One step reads kStride rows of the source, and finishes a row of the target.
template <typename T, typename W, bool kSums>
class Walker {
 public:
  using Vector = Packed<T, W::kChannels>;
  // Raw bits, so that a thread does not wait for a load until it needs it.
  using Rows = typename Vector::Bits[W::kStride][W::kSpan];

  __device__ __forceinline__ Walker(const Task& task, int index) : task_(task) {
    const auto [place, group] = task.channel_groups.Divide(index);
    const auto [piece, strip] = task.strips.Divide(place);
    const auto [sample, row_tile] = task.row_tiles.Divide(piece);
    const int channel = group * W::kChannels;
    const int first_row = row_tile * task.tile_rows;
    const int first_column = strip * W::kColumns;
    const int rows = std::min(task.tile_rows, task.rows.target - first_row);
    steps_ = rows + W::kOpen - 1;
    columns_ = task.columns.target - first_column;

    const int top = first_row * W::kStride - task.rows.pad;
    const int left = first_column * W::kStride - task.columns.pad;
    row_ = top + W::kSize - W::kOpen * W::kStride;
    least_row_ = std::max(top, 0);
    end_row_ = std::min(row_ + steps_ * W::kStride, task.rows.source);
#pragma unroll
    for (int j = 0; j < W::kSpan; ++j) {
      inside_[j] = InRange(left + j, task.columns.source);
    }
    const auto offset = [&, sample = sample](int height, int width, int row,
                                             int column) {
      return ((int64_t{sample} * height + row) * width + column) *
                 task.channels +
             channel;
    };
    from_ = static_cast<const T*>(task.source) +
            offset(task.rows.source, task.columns.source, row_, left);
    to_ = task.epilogue.out<T>() + offset(task.rows.target, task.columns.target,
                                          first_row, first_column);
    // Neighbouring lanes share sectors, so each asks for one column.
    const int asked =
        std::max(left + W::kSize / 2, 0) +
        static_cast<int>(threadIdx.x) % (W::kColumns * W::kStride);
    ahead_ = (kRowsAhead * task.columns.source +
              std::min(asked, task.columns.source - 1) - left) *
             task.channels;
    LoadParameters(channel);
  }

  __device__ __forceinline__ int steps() const { return steps_; }

  // Those of the next step that has not been fetched. Past the last, zeros.
  __device__ __forceinline__ void Fetch(Rows& rows) {
#pragma unroll
    for (int i = 0; i < W::kStride; ++i, ++row_) {
      const bool needed = row_ >= least_row_ && row_ < end_row_;
      const T* const from = Settled(from_);
#pragma unroll
      for (int j = 0; j < W::kSpan; ++j) {
        rows[i][j] = {};
        if (needed && inside_[j]) {
          rows[i][j] = __ldg(reinterpret_cast<const typename Vector::Bits*>(
              from + j * task_.channels));
        }
      }
      if (row_ + kRowsAhead >= 0 && row_ + kRowsAhead < end_row_)
        Prefetch(from + ahead_);
      from_ += task_.columns.source * task_.channels;
    }
  }

  __device__ __forceinline__ void Step(const Rows& rows, int step) {
    float sums[W::kOpen][W::kColumns][W::kChannels];
    ForEachSum([&](int open, int column, int c) {
      sums[open][column][c] =
          open + 1 < W::kOpen ? carried_[open][column][c] : bias_[c];
    });
#pragma unroll
    for (int i = 0; i < W::kStride; ++i) {
#pragma unroll
      for (int j = 0; j < W::kSpan; ++j) {
        Vector vector;
        memcpy(static_cast<void*>(&vector), &rows[i][j], sizeof(vector));
        float values[W::kChannels];
#pragma unroll
        for (int c = 0; c < W::kChannels; ++c) values[c] = vector[c];
        ForEachSum([&](int open, int column, int c) {
          const int y = W::kSize - (open + 1) * W::kStride + i;
          const int x = j - column * W::kStride;
          if (y >= 0 && InRange(x, W::kSize)) {
            sums[open][column][c] += weights_[c][y * W::kSize + x] * values[c];
          }
        });
      }
    }
    ForEachSum([&](int open, int column, int c) {
      if (open > 0) carried_[open - 1][column][c] = sums[open][column][c];
    });
    if (step >= W::kOpen - 1) Store(sums[0]);
  }

  // Threads are in the order of the partial statistics.
  __device__ __forceinline__ void StoreStatistics(int index) const {
    auto* const to = reinterpret_cast<float4*>(task_.partial_statistics) +
                     int64_t{index} * (W::kChannels / 2);
#pragma unroll
    for (int c = 0; c < W::kChannels; c += 2) {
      to[c / 2] = {totals_[c], squares_[c], totals_[c + 1], squares_[c + 1]};
    }
  }

 private:
  // Registers hold too few loads to keep the memory busy, so rows this far on
  // are brought to the cache.
  static constexpr int kRowsAhead = 2 * W::kStride;

  template <typename Visit>
  static __device__ __forceinline__ void ForEachSum(const Visit& visit) {
#pragma unroll
    for (int open = 0; open < W::kOpen; ++open) {
#pragma unroll
      for (int column = 0; column < W::kColumns; ++column) {
#pragma unroll
        for (int c = 0; c < W::kChannels; ++c) visit(open, column, c);
      }
    }
  }

  __device__ __forceinline__ void LoadParameters(int channel) {
    // The channels' filters lie one after another.
    const T* const filter =
        static_cast<const T*>(task_.filter) + channel * W::kTaps;
    Vector vectors[W::kTaps];
#pragma unroll
    for (int i = 0; i < W::kTaps; ++i) {
      vectors[i] = Vector::Load(filter + i * W::kChannels);
    }
    const auto weight = [&](int c, int tap) -> float {
      const int index = c * W::kTaps + tap;
      return vectors[index / W::kChannels][index % W::kChannels];
    };
    const Vector bias = task_.epilogue.Biases<T, W::kChannels>(channel);
#pragma unroll
    for (int c = 0; c < W::kChannels; ++c) {
      bias_[c] = bias[c];
#pragma unroll
      for (int tap = 0; tap < W::kTaps; ++tap) {
        const float forwards = weight(c, tap);
        const float backwards = weight(c, W::kTaps - 1 - tap);
        weights_[c][tap] = task_.flipped ? backwards : forwards;
      }
    }
  }

  __device__ __forceinline__ void Store(
      const float (&sums)[W::kColumns][W::kChannels]) {
    float row[W::kColumns * W::kChannels];
    memcpy(row, sums, sizeof(row));
    if constexpr (sizeof(T) == 2) {
      ActivateQuickly(task_.activation, row);
    } else {
      task_.epilogue.ActivateAll<T>(row);
    }
    T* const to = Settled(to_);
    // A row's own sums keep the long ones from as many roundings.
    float totals[W::kChannels] = {};
    float squares[W::kChannels] = {};
#pragma unroll
    for (int column = 0; column < W::kColumns; ++column) {
      float values[W::kChannels];
      memcpy(values, row + column * W::kChannels, sizeof(values));
      if (column >= columns_) continue;
      const auto words = RoundToWords<T>(values);
      words.Store(reinterpret_cast<uint32_t*>(to + column * task_.channels));
      if constexpr (kSums) {
        Vector rounded;
        memcpy(static_cast<void*>(&rounded), &words, sizeof(rounded));
#pragma unroll
        for (int c = 0; c < W::kChannels; ++c) {
          const float value = rounded[c];
          totals[c] += value;
          squares[c] += value * value;
        }
      }
    }
#pragma unroll
    for (int c = 0; kSums && c < W::kChannels; ++c) {
      totals_[c] += totals[c];
      squares_[c] += squares[c];
    }
    to_ += task_.columns.target * task_.channels;
  }

  const Task& task_;
  int steps_, columns_;
  int row_, least_row_, end_row_;  // Of the source.
  int ahead_;
  bool inside_[W::kSpan];
  const T* from_;
  T* to_;
  float weights_[W::kChannels][W::kTaps];
  float bias_[W::kChannels];
  float carried_[W::kOpen - 1][W::kColumns][W::kChannels] = {};
  float totals_[W::kChannels] = {};
  float squares_[W::kChannels] = {};
};

template <typename T, typename W, bool kSums>
__global__ void __launch_bounds__(kThreads, W::kResidentBlocks)
    Walk(const __grid_constant__ Task task) {
  FollowEarlierKernel();
  const int index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= task.threads) return;
  Walker<T, W, kSums> walker(task, index);
  typename Walker<T, W, kSums>::Rows even;
  typename Walker<T, W, kSums>::Rows odd;
  walker.Fetch(even);
#pragma unroll 1
  for (int step = 0;; step += 2) {
    walker.Fetch(odd);
    walker.Step(even, step);
    if (step + 1 == walker.steps()) break;
    walker.Fetch(even);
    walker.Step(odd, step + 1);
    if (step + 2 == walker.steps()) break;
  }
  if constexpr (kSums) walker.StoreStatistics(index);
}

}  // namespace portafilter::depthwise_nhwc

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_NHWC_KERNEL_H_
