// Where the sums of a data pass go. A row of the product is an output. A column
// is a channel; in a strided data gradient it is a channel and a phase, which
// is one of the stride's positions that the output stands for.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_TARGET_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_TARGET_H_

#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/common/indexing.h"
#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/kernels/warpgroup/pipeline.h"
#include "operators/conv/solvers/kernels/warpgroup/sweep.h"

namespace portafilter::warpgroup {

inline constexpr int kMostPhases = 32;

struct Target {
  // What one store holds. Rows and columns are dealt out to suit it.
  enum class Run { kValue, kTwoColumns, kVectorOfColumns, kFourRows };

  // Phase p of output i is at position i * phases + p - shift.
  struct Axis {
    int size, phases, shift;
  };
  struct Column {
    int channel;
    uint32_t phase;
  };

  __device__ __forceinline__ Column ColumnAt(int column,
                                             bool channels_last) const {
    const auto [outer, inner] = inner_columns.Divide(column);
    return channels_last ? Column{inner, static_cast<uint32_t>(outer)}
                         : Column{outer, static_cast<uint32_t>(inner)};
  }

  // Of the tile's outputs, the one in row 8 (row % 2) + g of a warp's tile row
  // / 2.
  __device__ __forceinline__ int OutputOfRow(int rows_per_thread, int row,
                                             int g) const {
    const int warp = (threadIdx.x - kLoaders) / kWarpSize;
    return 8 * (warp * rows_per_thread + row / 4 * 4) +
           (run == Run::kFourRows ? 4 * g + row % 4 : 8 * (row % 4) + g);
  }

  // The column that the product's column n stands for.
  template <typename T>
  __device__ __forceinline__ int DealtColumn(int n) const {
    return run == Run::kVectorOfColumns ? ColumnInVectors<T>(n) : n;
  }

  Epilogue epilogue;  // It has a residual only with kVectorOfColumns.
  Run run;
  Axis axes[3];
  int group_channels, group_columns;
  Divisor inner_columns;
  bool has_edges;  // Whether some outputs have phases outside.
  int64_t sample_stride;
  int channel_stride, position_stride;
  int phase_offsets[kMostPhases];
};

// One thread's part of a tile of the target.
template <typename T, typename S>
class TargetTile {
 public:
  __device__ __forceinline__ TargetTile(const Target& target,
                                        const Sweep& sweep,
                                        const Sweep::Tile& tile, int group,
                                        int first_column)
      : target_(target),
        sweep_(sweep),
        tile_(tile),
        first_channel_(group * target.group_channels),
        first_column_(first_column) {}

  // `bias` has one value for each of the product's columns.
  __device__ __forceinline__ void Start(const float* bias, S& sums) const {
    const auto pair_at = [&](int i) {
      return __ldg(reinterpret_cast<const float2*>(bias) + 2 * i +
                   threadIdx.x % 4);
    };
    const T* const residual = target_.epilogue.residual<T>();
    if (residual == nullptr) {
#pragma unroll
      for (int i = 0; i < kColumns; i += 2) {
        const float2 pair = pair_at(i);
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          sums.at(row, i) = pair.x;
          sums.at(row, i + 1) = pair.y;
        }
      }
      return;
    }
    ForEachRun<kPerVector<T>>(
        residual, [&](int row, int i, const T* from, bool inside) {
          uint4 bits = {};
          if (inside) bits = __ldg(reinterpret_cast<const uint4*>(from));
          Packed<T, kPerVector<T>> values;
          memcpy(static_cast<void*>(&values), &bits, sizeof(bits));
#pragma unroll
          for (int v = 0; v < kPerVector<T>; v += 2) {
            const float2 pair = pair_at(i + v);
            sums.at(row, i + v) = values[v] + pair.x;
            sums.at(row, i + v + 1) = values[v + 1] + pair.y;
          }
        });
  }

  __device__ __forceinline__ void Finish(S& sums) const {
    target_.epilogue.Clamp(sums.values);
    switch (target_.run) {
      case Target::Run::kValue:
        return StoreColumns<1>(sums);
      case Target::Run::kTwoColumns:
        return StoreColumns<2>(sums);
      case Target::Run::kVectorOfColumns:
        return StoreColumns<kPerVector<T>>(sums);
      case Target::Run::kFourRows:
        return StoreRows(sums);
    }
  }

 private:
  // Of one thread.
  static constexpr int kRows = 2 * S::kTiles;
  static constexpr int kColumns = S::kColumns / 4;

  struct Row {
    int64_t offset;
    uint32_t phases;  // A bit for each that is inside.
  };

  __device__ __forceinline__ uint32_t
  PhasesInside(const Sweep::Output& output) const {
    uint32_t phases = 1;
    int bits = 1;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const Target::Axis& axis = target_.axes[a];
      const uint32_t inner = phases;
      phases = 0;
#pragma unroll 1
      for (int p = 0; p < axis.phases; ++p) {
        if (InRange(output.at[a] * axis.phases + p - axis.shift, axis.size)) {
          phases |= inner << (p * bits);
        }
      }
      bits *= axis.phases;
    }
    return phases;
  }

  __device__ __forceinline__ Row RowAt(int row) const {
    const int index =
        tile_.first +
        target_.OutputOfRow(kRows, row, threadIdx.x % kWarpSize / 4);
    const Sweep::Output output = sweep_.Locate(index);
    int position = 0;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      const Target::Axis& axis = target_.axes[a];
      position = position * axis.size + output.at[a] * axis.phases - axis.shift;
    }
    uint32_t phases = index < tile_.end ? ~0U : 0;
    if (target_.has_edges) phases &= PhasesInside(output);
    return {output.sample * target_.sample_stride +
                first_channel_ * target_.channel_stride +
                int64_t{position} * target_.position_stride,
            phases};
  }

  // Calls visit(row, first of the thread's columns, address, inside).
  template <int kRun, typename Value, typename Visit>
  __device__ __forceinline__ void ForEachRun(Value* values,
                                             const Visit& visit) const {
    constexpr int kDealt = std::max(kRun, 2);
    Value* starts[kRows];
    uint32_t phases[kRows];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const Row found = RowAt(row);
      starts[row] = Settled(values + found.offset);
      phases[row] = found.phases;
    }
#pragma unroll
    for (int i = 0; i < kColumns; i += kRun) {
      const int column = first_column_ + i / kDealt * 4 * kDealt +
                         threadIdx.x % 4 * kDealt + i % kDealt;
      const auto [channel, phase] = target_.ColumnAt(column, kRun > 2);
      const int offset = channel * target_.channel_stride +
                         target_.phase_offsets[phase % kMostPhases];
      const uint32_t bit =
          column < target_.group_columns ? 1U << phase % kMostPhases : 0;
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        visit(row, i, starts[row] + offset, (phases[row] & bit) != 0);
      }
    }
  }

  template <int kRun>
  __device__ __forceinline__ void StoreColumns(S& sums) const {
    ForEachRun<kRun>(
        target_.epilogue.out<T>(), [&](int row, int i, T* to, bool inside) {
          if constexpr (kRun == 1) {
            if (inside) *to = T(sums.at(row, i));
          } else {
            float values[kRun];
#pragma unroll
            for (int v = 0; v < kRun; ++v) values[v] = sums.at(row, i + v);
            StoreWordsIf(inside, to, RoundToWords<T>(values).values);
          }
        });
  }

  __device__ __forceinline__ void StoreRows(S& sums) const {
    const int first = first_column_ + threadIdx.x % 4 * 2;
#pragma unroll
    for (int row = 0; row < kRows; row += 4) {
      const Row start = RowAt(row);
      const int columns = start.phases != 0 ? target_.group_columns - first : 0;
      T* const to = Settled(target_.epilogue.out<T>() + start.offset +
                            first * target_.channel_stride);
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        const int column = i / 2 * 8 + i % 2;
        const float values[] = {sums.at(row, i), sums.at(row + 1, i),
                                sums.at(row + 2, i), sums.at(row + 3, i)};
        StoreWordsIf(column < columns, to + column * target_.channel_stride,
                     RoundToWords<T>(values).values);
      }
    }
  }

  const Target& target_;
  const Sweep& sweep_;
  Sweep::Tile tile_;
  int first_channel_;
  int first_column_;
};

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_TARGET_H_
