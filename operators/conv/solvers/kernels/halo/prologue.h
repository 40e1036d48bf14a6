// The warpgroup that runs the steps before the convolution. It changes each box
// in place, once for all its taps, and leaves the padding zero.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_PROLOGUE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_PROLOGUE_H_

#include "operators/conv/solvers/kernels/halo/rings.h"

namespace portafilter::halo {

// A thread keeps its eight channels, and takes every 16th or 32nd pixel.
class BoxShare {
 public:
  __device__ __forceinline__ explicit BoxShare(const Task& task)
      : task_(task), log_vectors_(task.row_bytes == 128 ? 3 : 2) {}

  __device__ __forceinline__ int channel() const {
    return (thread() & ((1 << log_vectors_) - 1)) * kStepChannels;
  }
  // In a stage. Its later vectors follow at kPitch, with the same swizzle.
  __device__ __forceinline__ uint32_t first_offset() const {
    return Swizzle(16 * thread(), task_.row_bytes);
  }
  static constexpr int kPitch = 16 * kWarpgroupSize;

  // A bit for each of its vectors that is in the source.
  __device__ __forceinline__ uint32_t Inside(const int (&corner)[3]) const {
    static_assert(kMostBoxBytes <= 32 * kPitch);
    const auto& [d, h, w] = task_.axes;
    const int step = kWarpgroupSize >> log_vectors_;
    const int start = thread() >> log_vectors_;
    const int count =
        (task_.box_pixels - start + step - 1) >> (7 - log_vectors_);
    if (IsWhole(corner)) return count == 32 ? ~0U : (1U << count) - 1;
    uint32_t bits = 0;
#pragma unroll 4
    for (int i = 0; i < count; ++i) {
      const auto [row, x] = w.box.Divide(start + i * step);
      const auto [z, y] = h.box.Divide(row);
      const bool inside = InRange(corner[0] + z * d.stride, d.source) &&
                          InRange(corner[1] + y * h.stride, h.source) &&
                          InRange(corner[2] + x * w.stride, w.source);
      bits |= (inside ? 1U : 0U) << i;
    }
    return bits;
  }

 private:
  static __device__ __forceinline__ int thread() {
    return threadIdx.x % kWarpgroupSize;
  }

  __device__ __forceinline__ bool IsWhole(const int (&corner)[3]) const {
    bool whole = true;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      const Task::Axis& axis = task_.axes[a];
      whole = whole && corner[a] >= 0 &&
              corner[a] + (axis.box.value() - 1) * axis.stride < axis.source;
    }
    return whole;
  }

  const Task& task_;
  int log_vectors_;
};

inline constexpr int kRowsAtOnce = 4;
using PrologueValues = float[kRowsAtOnce][kStepChannels];

// Has change(values) work on the vectors from `address` on that are `inside`.
template <typename T, typename Change>
__device__ __forceinline__ void ChangeVectors(uint32_t address, uint32_t inside,
                                              const Change& change) {
  const auto place = [&](int row) {
    return reinterpret_cast<T*>(
        SharedPointer(address + row * BoxShare::kPitch));
  };
  ChannelVector<T> vectors[kRowsAtOnce] = {};
  const auto load = [&](int first) {
#pragma unroll
    for (int row = 0; row < kRowsAtOnce; ++row) {
      if (inside >> (first + row) & 1) {
        vectors[row] = ChannelVector<T>::Load(place(first + row));
      }
    }
  };
  load(0);
#pragma unroll 1
  for (; inside != 0;
       inside >>= kRowsAtOnce, address += kRowsAtOnce * BoxShare::kPitch) {
    PrologueValues values;
#pragma unroll
    for (int row = 0; row < kRowsAtOnce; ++row) vectors[row].Widen(values[row]);
    load(kRowsAtOnce);
    change(values);
#pragma unroll
    for (int row = 0; row < kRowsAtOnce; ++row) {
      uint32_t words[4];
      const auto rounded = ChannelVector<T>::Round(values[row]);
      memcpy(words, &rounded, sizeof(words));
      StoreSharedIf(inside >> row & 1, address + row * BoxShare::kPitch, words);
    }
  }
}

// Waits for a box, and changes this thread's share of it.
template <typename T>
__device__ __forceinline__ void TransformBox(const Task& task,
                                             const BoxRing& ring, int sample,
                                             int channel, uint32_t address,
                                             uint32_t inside) {
  const Prologue& prologue = task.prologue;
  if (prologue.function == Prologue::kOther) {
    ring.WaitUntil(kLoaded);
    ChangeVectors<T>(address, inside, [&](PrologueValues& values) {
      task.before.Apply<T, false>(values, sample, channel, {0, 0, 0, 0});
    });
    return;
  }
  float a[kStepChannels] = {1, 1, 1, 1, 1, 1, 1, 1};
  float b[kStepChannels] = {};
  const bool is_snake = prologue.function == Prologue::kSnake;
  if (is_snake || prologue.scale_step >= 0) {
    task.before.LoadOperand<T>(0, sample, channel, a);
  }
  if (is_snake || prologue.shift_step >= 0) {
    task.before.LoadOperand<T>(std::max(prologue.shift_step, 0), sample,
                               channel, b, /*second=*/is_snake);
  }
  ring.WaitUntil(kLoaded);
  const auto for_each = [&](const auto& function) {
    ChangeVectors<T>(address, inside, [&](PrologueValues& values) {
#pragma unroll
      for (auto& row : values) {
#pragma unroll
        for (int c = 0; c < kStepChannels; ++c) {
          row[c] = function(row[c], a[c], b[c]);
        }
      }
    });
  };
  if (prologue.function == Prologue::kSilu) {
#pragma unroll
    for (int c = 0; c < kStepChannels; ++c) {
      a[c] /= 2;
      b[c] /= 2;
    }
    // Half the work of a logistic function. Its error is that of a rounding to
    // float16, but relative to the argument.
    for_each([](float x, float scale, float shift) {
      const float half = x * scale + shift;
      return half + half * quick::RoughTanh(half);
    });
  } else if (prologue.function == Prologue::kLeaky) {
    for_each([&](float x, float scale, float shift) {
      x = x * scale + shift;
      return std::fmax(x, prologue.slope * x);
    });
  } else if (prologue.function == Prologue::kRelu) {
    for_each([](float x, float scale, float shift) {
      return quick::PositivePart(x * scale + shift);
    });
  } else if (is_snake) {
    for_each([](float x, float frequency, float gain) {
      const float sine = quick::Sine(frequency * x);
      return x + gain * sine * sine;
    });
  } else {
    for_each(
        [](float x, float scale, float shift) { return x * scale + shift; });
  }
}

template <typename T>
__device__ __forceinline__ void TransformBoxes(const Task& task, BoxRing ring) {
  const BoxShare share(task);
  for (int index = blockIdx.x; index < task.jobs; index += gridDim.x) {
    const Job job(task, index);
    job.ForEachBox(task, [&](int /*box*/, const int(&corner)[3]) {
      const uint32_t inside = share.Inside(corner);
#pragma unroll 1
      for (int b = 0; b < task.block_count; ++b) {
        const Task::Part part = task.parts[task.blocks[b].part];
        const int channel = task.blocks[b].channel + share.channel();
        const bool exists = channel < part.channels;
        TransformBox<T>(
            task, ring, job.sample, exists ? part.first_channel + channel : 0,
            ring.stage() + share.first_offset(), exists ? inside : 0);
        FenceForTensorCores();
        Arrive(ring.barrier(kTransformed));
        ring.Advance();
      }
    });
  }
}

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_PROLOGUE_H_
