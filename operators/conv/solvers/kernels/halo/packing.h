// Lays W and the bias out in the order in which the kernel reads them.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_PACKING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_PACKING_H_

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/phases.h"
#include "operators/conv/solvers/kernels/halo/task.h"

namespace portafilter::halo {

// A thread writes one column's eight channels of one tap. A step has four such
// vectors for each column and tap. The columns are innermost, and then come the
// stacked taps, from the last to the first.
template <typename T>
class PackWeights {
 public:
  PackWeights(const ConvProblem& problem, const Layer& layer,
              const Tiling& tiling, const Task& task)
      : geometry_(problem.geometry),
        reverses_(problem.dgrad()),
        has_bias_(problem.bias),
        tile_columns_(task.tile_columns),
        box_stacks_(task.box_stacks),
        stacked_taps_(tiling.shape().stacked_taps()),
        boxes_(Volume(tiling.boxes)),
        phase_columns_(task.phase_columns),
        columns_(task.columns),
        channels_(task.channels),
        tap_steps_(task.box_steps / task.box_stacks),
        taps_(geometry_.taps()) {
    int taps = 1;
    for (int a = 0; a < 3; ++a) {
      const Layer::Axis& axis = layer.axes[a];
      axes_[a] = {Divisor(axis.taps), Divisor(axis.phases), axis.dilation,
                  tiling.boxes[a] > 1,
                  StridePhases::OfPaddedAxis(geometry_.axes[a])};
      taps *= axis.taps;
    }
    layer_taps_ = Divisor(taps);
    count_ = int64_t{tiling.column_tiles} * taps * tap_steps_.value() * 4 *
             task.tile_columns;
    int step = 0;
    ForEachBlock(layer, tiling.block_channels, [&](int part, int first, int n) {
      const Task::Part& of = task.parts[part];
      for (int i = 0; i < n; ++i, ++step) {
        const int channel = first + i * kStepDepth;
        steps_[step] = {static_cast<uint16_t>(of.first_channel + channel),
                        static_cast<uint8_t>(
                            std::min(of.channels - channel, kStepDepth + 0)),
                        static_cast<uint8_t>(i), static_cast<uint8_t>(n)};
      }
    });
  }

  size_t weight_bytes() const { return 16 * count_; }
  size_t bytes() const {
    return weight_bytes() +
           sizeof(T) * RoundUp(columns_, tile_columns_.value());
  }

  Status Queue(const ConvBuffers& buffers, std::byte* packed,
               Stream stream) const {
    PackWeights bound = *this;
    bound.filter_ = static_cast<const T*>(buffers.w);
    bound.bias_ = static_cast<const T*>(buffers.bias);
    bound.weights_ = reinterpret_cast<uint4*>(packed);
    bound.packed_bias_ = reinterpret_cast<T*>(packed + weight_bytes());
    return LaunchForEachIndex(count_, stream, bound);
  }

  __device__ void operator()(int64_t thread) const {
    const auto [line, place] = tile_columns_.Divide(static_cast<int>(thread));
    const auto [tap_line, step_index] = tap_steps_.Divide(line / 4);
    const auto [column_tile, tap_index] = layer_taps_.Divide(tap_line);
    const int column =
        column_tile * tile_columns_.value() + ColumnInVectors<T>(place);
    const auto [phase, channel] = phase_columns_.Divide(column);
    const bool exists = column < columns_ && channel < channels_;
    if (line % 4 == 0 && step_index == 0 && tap_index == 0) {
      packed_bias_[column] = exists && has_bias_ ? bias_[channel] : T{};
    }
    const Tap tap = Find(tap_index, phase);
    const Step step = steps_[step_index];
    const int read = line % 4 * kStepChannels;
    uint4 vector = {};
    if (exists && tap.in_filter >= 0 && read < step.channels) {
      vector = Gather(channel, tap.in_filter, step.first_channel + read);
    }
    const auto [in_stack, stack] = box_stacks_.Divide(tap.in_box);
    const int first_step =
        ((column_tile * boxes_ + tap.box) * tap_steps_.value() + step_index -
         step.in_block) *
        box_stacks_.value();
    const int own_step = first_step + stack * step.of_block + step.in_block;
    const int own_line =
        (4 * own_step + line % 4 + 1) * stacked_taps_ - 1 - in_stack;
    weights_[own_line * tile_columns_.value() + place] = vector;
  }

 private:
  struct Axis {
    Divisor taps, phases;
    int dilation;
    bool is_split;
    StridePhases reversed;
  };

  struct Step {
    uint16_t first_channel;
    uint8_t channels, in_block, of_block;
  };

  struct Tap {
    int box = 0;
    int in_box = 0;
    int in_filter = 0;  // Negative if that phase does not have it.
  };

  __device__ Tap Find(int index, int phase) const {
    Tap found;
    int boxes = 1;
    int box_taps = 1;
    int filter_taps = 1;
    bool exists = true;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const Axis& axis = axes_[a];
      const auto [outer, tap] = axis.taps.Divide(index);
      const auto [outer_phase, own_phase] = axis.phases.Divide(phase);
      index = outer;
      phase = outer_phase;
      if (axis.is_split) {
        found.box += tap * boxes;
        boxes *= axis.taps.value();
      } else {
        found.in_box += tap * box_taps;
        box_taps *= axis.taps.value();
      }
      const int own =
          reverses_ ? axis.reversed.FilterTap(
                          own_phase, axis.reversed.first + tap * axis.dilation)
                    : tap;
      exists = exists && own >= 0;
      found.in_filter += own * filter_taps;
      filter_taps *= static_cast<int>(geometry_.axes[a].kernel);
    }
    if (!exists) found.in_filter = -1;
    return found;
  }

  __device__ uint4 Gather(int written, int tap, int first_read) const {
    const auto at = [&](int filter, int channel) {
      return filter_ + (filter * taps_ + tap) * geometry_.channels + channel;
    };
    if (!reverses_) {
      return *reinterpret_cast<const uint4*>(at(written, first_read));
    }
    T values[kStepChannels];
#pragma unroll
    for (int i = 0; i < kStepChannels; ++i) {
      values[i] = *at(first_read + i, written);
    }
    uint4 vector;
    memcpy(&vector, values, sizeof(vector));
    return vector;
  }

  ConvGeometry geometry_;
  bool reverses_, has_bias_;
  Divisor tile_columns_;
  Divisor box_stacks_;
  int stacked_taps_, boxes_;
  Divisor phase_columns_;
  int columns_, channels_;
  Divisor tap_steps_, layer_taps_;
  int64_t taps_, count_;
  Axis axes_[3];
  Step steps_[2 * kMostBlocks];
  const T* filter_ = nullptr;
  const T* bias_ = nullptr;
  uint4* weights_ = nullptr;
  T* packed_bias_ = nullptr;
};

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_PACKING_H_
