// Starts a warpgroup's sums from the bias and the residual. At the end it takes
// them through the other steps, stores them, and finds their statistics.
//
// The packed weights order the columns so that, of each 32, a lane holds eight
// neighbours. One loop serves all such chunks, which keeps the code short.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_EPILOGUE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_EPILOGUE_H_

#include "core/cuda/warp.h"
#include "operators/conv/solvers/kernels/halo/rings.h"
#include "operators/conv/solvers/kernels/halo/stores.h"
#include "operators/conv/solvers/kernels/halo/sums.h"

namespace portafilter::halo {

template <typename T, int kShapeIndex>
class TileEpilogue {
 public:
  using Sums = FragmentSums<T, kShapeIndex>;

  __device__ __forceinline__ TileEpilogue(const Task& task, const Job& job,
                                          const SharedLayout& shared,
                                          int warpgroup)
      : task_(task),
        job_(job),
        warpgroup_(warpgroup),
        statistics_(shared.statistics() +
                    warpgroup * kShape.statistics_bytes()) {}

  // All its loads are under way at once, while the other warpgroup multiplies.
  __device__ __forceinline__ void Start(Sums& sums) const {
    const int first = job_.column_tile * kColumns + lane() % 4 * kStepChannels;
    PrefetchImages();
    if (task_.residual == nullptr) {
      Fill(first, sums, [](float bias, int, int, int, int) { return bias; });
      return;
    }
    ChannelVector<T> residuals[kSets][kChunks][kRows];
    LoadResiduals(first, residuals);
    Fill(first, sums, [&](float bias, int set, int chunk, int row, int c) {
      return bias + residuals[set][chunk][row][c];
    });
  }

  __device__ __forceinline__ void Finish(const Sums& sums) const {
    const bool has_statistics = task_.partial_statistics != nullptr;
    const int first_column = job_.column_tile * kColumns;
    const int columns = std::min(kColumns + 0, task_.columns - first_column);
    // The last job's sums may still be being read.
    if (has_statistics) SyncWarpgroup(warpgroup_);
#pragma unroll 1
    for (int set = 0; set < kSets; ++set) {
      int positions[kRows];
#pragma unroll 1
      for (int chunk = 0; chunk * kChunkColumns < columns; ++chunk) {
        const int column = chunk * kChunkColumns + lane() % 4 * kStepChannels;
        const bool exists = column < columns;
        const auto [phase, channel] =
            task_.phase_columns.Divide(exists ? first_column + column : 0);
        if (chunk == 0 || task_.columns != task_.phase_columns.value()) {
          Locate(set, phase, positions);
        }
        Values values;
        Take(sums, set * kChunks + chunk, values);
        task_.after.Apply<T, true>(values, job_.sample, channel, positions);
        ChannelVector<T> rounded[kRows];
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          rounded[row] = ChannelVector<T>::Round(values[row]);
        }
        ChunkStore<T, kRows>{task_, rounded, positions}(
            first_column + chunk * kChunkColumns, exists, channel);
        if (has_statistics)
          SumOverRows(rounded, positions, set, column, channel);
      }
    }
    if (has_statistics) StoreStatistics(first_column, columns);
  }

 private:
  static constexpr int kFragments = Sums::kFragments;
  static constexpr int kColumns = Sums::kColumns;
  static constexpr SumShape kShape = {kFragments, kColumns};
  static constexpr int kSets = kShape.fragment_sets();
  // Of a set, in one lane.
  static constexpr int kRows = 2 * kFragments / kSets;
  static constexpr int kChunkColumns = 32;
  static constexpr int kChunks = kColumns / kChunkColumns;
  using Values = float[kRows][kStepChannels];

  static __device__ __forceinline__ int lane() {
    return threadIdx.x % kWarpSize;
  }
  static __device__ __forceinline__ int warp() {
    return threadIdx.x / kWarpSize % kWarpsInGroup;
  }

  // Among a fragment's sums.
  static constexpr int Place(int chunk, int row, int channel) {
    return chunk * 16 + channel / 2 * 4 + row % 2 * 2 + channel % 2;
  }

  // With value(bias, set, chunk, row, channel).
  template <typename Value>
  __device__ __forceinline__ void Fill(int first, Sums& sums,
                                       const Value& value) const {
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const auto bias = ChannelVector<T>::Load(
          static_cast<const T*>(task_.bias) + first + chunk * kChunkColumns);
#pragma unroll
      for (int i = 0; i < kSets * kRows * kStepChannels; ++i) {
        const int set = i / kStepChannels / kRows;
        const int row = i / kStepChannels % kRows;
        const int c = i % kStepChannels;
        sums.at(2 * set + row / 2, Place(chunk, row, c)) =
            value(bias[c], set, chunk, row, c);
      }
    }
  }

  // Any value will do for one that does not exist.
  __device__ __forceinline__ void LoadResiduals(
      int first, ChannelVector<T> (&residuals)[kSets][kChunks][kRows]) const {
#pragma unroll
    for (int set = 0; set < kSets; ++set) {
      int positions[kRows];
      Locate(set, 0, positions);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const T* const from =
            static_cast<const T*>(task_.residual) +
            int64_t{std::max(positions[row], 0)} * task_.channels;
#pragma unroll
        for (int chunk = 0; chunk < kChunks; ++chunk) {
          const int channel = first + chunk * kChunkColumns;
          residuals[set][chunk][row] = ChannelVector<T>::Load(
              from + (channel < task_.channels ? channel : 0));
        }
      }
    }
  }

  // Brings what the steps will read to the L2 cache, a chunk for each lane.
  __device__ __forceinline__ void PrefetchImages() const {
    task_.after.ForEachImage<T>([&](const T* tensor) {
      if (task_.columns != task_.channels) return;
      const int first = job_.column_tile * kColumns;
      const int end = std::min(first + kColumns, task_.channels);
#pragma unroll 1
      for (int set = 0; set < kSets; ++set) {
        int positions[kRows];
        Locate(set, 0, positions);
#pragma unroll 1
        for (int channel = first + lane() % 4 * kChunkColumns; channel < end;
             channel += 4 * kChunkColumns) {
#pragma unroll
          for (const int position : positions) {
            Prefetch(tensor + int64_t{std::max(position, 0)} * task_.channels +
                     channel);
          }
        }
      }
    });
  }

  // Registers have no index that can vary, so it searches for the chunk.
  template <int kBegin = 0, int kEnd = kSets* kChunks>
  static __device__ __forceinline__ void Take(const Sums& sums, int index,
                                              Values& values) {
    if constexpr (kEnd - kBegin > 1) {
      constexpr int kMiddle = (kBegin + kEnd) / 2;
      if (index < kMiddle) {
        Take<kBegin, kMiddle>(sums, index, values);
      } else {
        Take<kMiddle, kEnd>(sums, index, values);
      }
    } else {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
#pragma unroll
        for (int c = 0; c < kStepChannels; ++c) {
          values[row][c] = sums.at(kBegin / kChunks * 2 + row / 2,
                                   Place(kBegin % kChunks, row, c));
          // Or the branches become a selection for each value.
          Pin(values[row][c]);
        }
      }
    }
  }

  // The positions in the target of this lane's rows, or -1.
  __device__ __forceinline__ void Locate(int set, int phase,
                                         int (&positions)[kRows]) const {
    const auto& [d, h, w] = task_.axes;
    const int first_fragment =
        (task_.cooperative ? warpgroup_ * kFragments : 0) + 2 * set;
    if (task_.form == Form::kLine &&
        task_.columns == task_.phase_columns.value()) {
      const int first = job_.first[2] + first_fragment * kFragmentRows +
                        2 * kFragmentSide * warp() + lane() / 4;
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const int x = first + row / 2 * kFragmentRows + row % 2 * kFragmentSide;
        positions[row] = x < w.target ? job_.sample * w.target + x : -1;
      }
      return;
    }
    const auto [outer_phase, x_phase] = w.phases.Divide(phase);
    const auto [z_phase, y_phase] = h.phases.Divide(outer_phase);
    const int phases[3] = {z_phase, y_phase, x_phase};
    const auto position = [&](int sample, const int(&in_tile)[3]) {
      bool inside = sample < task_.samples;
#pragma unroll
      for (int a = 0; a < 3; ++a) {
        const Task::Axis& axis = task_.axes[a];
        const int at = (job_.first[a] + in_tile[a]) * axis.phases.value() +
                       phases[a] - axis.shift;
        inside = inside && InRange(at, axis.target);
        sample =
            static_cast<int>(static_cast<unsigned>(sample) * axis.target + at);
      }
      return inside ? sample : -1;
    };
    if (task_.form == Form::kSquare) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const int* const corner =
            task_.fragment_corners[first_fragment + row / 2];
        const int line =
            (2 * warp() + row % 2) * (Sums::kPaired ? task_.line_step : 1);
        positions[row] = position(
            job_.sample, {corner[0], corner[1] + line, corner[2] + lane() / 4});
      }
      return;
    }
    const int log_width = __popc(w.tile - 1);
    const int log_plane = __popc(h.tile * w.tile - 1);
    const int log_volume = __popc(d.tile * h.tile * w.tile - 1);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int output = (first_fragment + row / 2) * kFragmentRows +
                         (2 * warp() + row % 2) * kFragmentSide + lane() / 4;
      positions[row] =
          position(job_.sample + (output >> log_volume),
                   {output >> log_plane & (d.tile - 1),
                    output >> log_width & (h.tile - 1), output & (w.tile - 1)});
    }
  }

  __device__ __forceinline__ float* SharedSums(int line) const {
    return reinterpret_cast<float*>(SharedPointer(statistics_)) +
           line * 2 * kColumns;
  }

  // Two lanes each keep one half of their kCount sums, and add the other's.
  template <int kCount>
  static __device__ __forceinline__ void Fold(
      float (&sums)[2 * kStepChannels]) {
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      sums[i] = FoldLanes(sums[i], sums[i + kCount / 2], kCount);
    }
  }

  __device__ __forceinline__ void SumOverRows(
      const ChannelVector<T> (&rounded)[kRows], const int (&positions)[kRows],
      int set, int column, int channel) const {
    ChannelVector<T> others[kRows];
    if (const T* const correlated = task_.after.correlated<T>()) {
      task_.after.LoadRows(correlated + channel, positions, others);
    } else {
      memcpy(others, rounded, sizeof(others));
    }
    float sums[2 * kStepChannels] = {};
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (positions[row] < 0) continue;
#pragma unroll
      for (int c = 0; c < kStepChannels; ++c) {
        const float value = rounded[row][c];
        sums[2 * c] += value;
        sums[2 * c + 1] += value * others[row][c];
      }
    }
    Fold<16>(sums);
    Fold<8>(sums);
    Fold<4>(sums);
    reinterpret_cast<float2*>(
        SharedSums(set * kWarpsInGroup + warp()))[column + lane() / 4] = {
        sums[0], sums[1]};
  }

  __device__ __forceinline__ void StoreStatistics(int first_column,
                                                  int columns) const {
    SyncWarpgroup(warpgroup_);
    const int64_t row =
        task_.cooperative ? 2 * job_.tile + warpgroup_ : job_.tile;
    float* const to =
        task_.partial_statistics + 2 * (row * task_.columns + first_column);
#pragma unroll 1
    for (int i = threadIdx.x % kWarpgroupSize; i < 2 * columns;
         i += kWarpgroupSize) {
      float sum = 0;
#pragma unroll
      for (int line = 0; line < kSets * kWarpsInGroup; ++line) {
        sum += SharedSums(line)[i];
      }
      to[i] = sum;
    }
  }

  const Task& task_;
  const Job& job_;
  int warpgroup_;
  uint32_t statistics_;
};

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_EPILOGUE_H_
