// Lays out the filter and the bias as the stages of a DataTask take them.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_DATA_WEIGHTS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_DATA_WEIGHTS_H_

#include "operators/conv/solvers/common/phases.h"
#include "operators/conv/solvers/kernels/warpgroup/data_kernel.h"

namespace portafilter::warpgroup {

// Call it for each index below count(). Each writes one halo vector.
template <typename T>
class PackWeights {
 public:
  PackWeights(const ConvProblem& problem, const DataTask& task, int columns)
      : target_(task.target),
        layout_(problem.filter_layout()),
        is_gradient_(problem.dgrad()),
        source_(task.source),
        log_chunks_(task.log_steps + 1),
        channel_blocks_(task.channel_blocks),
        tap_groups_(task.sweep.tap_groups),
        group_taps_(task.sweep.group_taps),
        all_taps_(task.sweep.tap_groups * task.sweep.group_taps),
        chunks_(task.channel_blocks << log_chunks_),
        columns_(columns),
        all_columns_(int64_t{columns} * task.column_tiles.value()),
        tiles_per_group_(task.column_tiles_per_group) {
    for (int a = 0; a < 3; ++a) {
      axes_[a] = {Divisor(task.sweep.axes[a].taps),
                  Divisor(task.target.axes[a].phases),
                  static_cast<int>(problem.geometry.axes[a].kernel),
                  StridePhases::OfPaddedAxis(problem.geometry.axes[a])};
    }
  }

  int64_t count() const {
    return int64_t{all_columns_.value()} * chunks_.value() * all_taps_.value();
  }

  __device__ void operator()(int64_t index) const {
    // In the filter's own order, so that the reads coalesce.
    const auto [pair, tap] = all_taps_.Divide(static_cast<int>(index));
    const auto [outer, inner] =
        (is_gradient_ ? all_columns_ : chunks_).Divide(pair);
    const int chunk = is_gradient_ ? outer : inner;
    const auto [column_tile, n] = columns_.Divide(is_gradient_ ? inner : outer);
    const auto [group, in_group] = tiles_per_group_.Divide(column_tile);
    const int column = in_group * columns_.value() + target_.DealtColumn<T>(n);
    const bool exists = column < target_.group_columns;
    const auto [channel, phase] =
        target_.ColumnAt(column, layout_.order == Order::kNhwc);
    const int filter_tap = exists ? FilterTap(tap, phase) : -1;
    const int own = group * target_.group_channels + channel;

    const auto weight = [&, group = group, channel = channel](int i) -> float {
      const int first = chunk * kPerVector<T>;
      const int other = source_.ChunkStart(first, kPerVector<T>) + i;
      if (filter_tap < 0 || other < first) return 0;
      return filter[is_gradient_
                        ? layout_.Index(group * source_.group_channels + other,
                                        channel, filter_tap)
                        : layout_.Index(own, other, filter_tap)];
    };
    Packed<uint32_t, 4> halo_vector;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      halo_vector[word] =
          MakeWord<T>([&](int i) { return weight(word * kPerWord<T> + i); });
    }
    const auto [tap_group, in_tap_group] = group_taps_.Divide(tap);
    const int stage =
        (column_tile * tap_groups_ + tap_group) * channel_blocks_ +
        (chunk >> log_chunks_);
    const int row =
        ((stage * group_taps_.value() + in_tap_group) << log_chunks_) +
        (chunk & ((1 << log_chunks_) - 1));
    halo_vector.Store(packed + (int64_t{row} * columns_.value() + n) * 4);
    if (tap == 0 && chunk == 0) {
      packed_bias[column_tile * columns_.value() + n] =
          exists ? epilogue.Bias<T>(own) : 0;
    }
  }

  const T* filter = nullptr;
  Epilogue epilogue;
  uint32_t* packed = nullptr;
  float* packed_bias = nullptr;

 private:
  struct Axis {
    Divisor taps, phases;
    int kernel;
    StridePhases split;
  };

  // A data gradient meets the taps in reverse, each phase its own. Negative
  // where the stride does not divide the kernel, and the phase has no more.
  __device__ int FilterTap(int tap, int phase) const {
    if (!is_gradient_) return tap;
    int result = 0;
    int pitch = 1;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const Axis& axis = axes_[a];
      const auto taps = axis.taps.Divide(tap);
      const auto phases = axis.phases.Divide(phase);
      const int at = axis.split.FilterTap(
          phases.remainder,
          axis.split.first + taps.remainder * axis.split.dilation);
      if (at < 0) return -1;
      result += at * pitch;
      pitch *= axis.kernel;
      tap = taps.quotient;
      phase = phases.quotient;
    }
    return result;
  }

  Target target_;
  Layout layout_;
  bool is_gradient_;
  Source source_;
  int log_chunks_, channel_blocks_, tap_groups_;
  Divisor group_taps_, all_taps_, chunks_, columns_, all_columns_;
  Divisor tiles_per_group_;
  Axis axes_[3];
};

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_DATA_WEIGHTS_H_
