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
#pragma unroll 2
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

template <typename T>
__device__ __forceinline__ void TransformVectors(const Task& task, int sample,
                                                 int channel, uint32_t address,
                                                 uint32_t inside) {
  constexpr int kRows = 4;
#pragma unroll 1
  for (; inside != 0; inside >>= kRows, address += kRows * BoxShare::kPitch) {
    const auto place = [&](int row) {
      return reinterpret_cast<T*>(
          SharedPointer(address + row * BoxShare::kPitch));
    };
    float values[kRows][kStepChannels];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      ChannelVector<T> vector = {};
      if (inside >> row & 1) vector = ChannelVector<T>::Load(place(row));
      vector.Widen(values[row]);
    }
    task.before.Apply<T, false>(values, sample, channel, {0, 0, 0, 0});
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const auto rounded = ChannelVector<T>::Round(values[row]);
      if (inside >> row & 1) rounded.Store(place(row));
    }
  }
}

template <typename T>
__device__ __forceinline__ void TransformBoxes(const Task& task, Ring ring) {
  const BoxShare share(task);
  for (int index = blockIdx.x; index < task.jobs; index += gridDim.x) {
    const Job job(task, index);
    job.ForEachBox(task, [&](int /*box*/, const int(&corner)[3]) {
      const uint32_t inside = share.Inside(corner);
#pragma unroll 1
      for (int b = 0; b < task.block_count; ++b) {
        const Task::Part part = task.parts[task.blocks[b].part];
        const int channel = task.blocks[b].channel + share.channel();
        ring.WaitUntil(kLoaded);
        TransformVectors<T>(task, job.sample, part.first_channel + channel,
                            ring.stage() + share.first_offset(),
                            channel < part.channels ? inside : 0);
        FenceForTensorCores();
        Arrive(ring.barrier(kTransformed));
        ring.Advance();
      }
    });
  }
}

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_PROLOGUE_H_
