// Multiplies the stages of a FilterTask.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_FILTER_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_FILTER_KERNEL_H_

#include "operators/conv/solvers/kernels/warpgroup/filter_loader.h"

namespace portafilter::warpgroup {

// Gathers the rows of one step after another, for one multiplying thread.
template <typename T, typename S>
class UnitGatherer {
 public:
  __device__ __forceinline__ UnitGatherer(const FilterTask& task,
                                          const FilterJob<S>& job)
      : task_(task) {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int unit = std::min(job.Unit(kIsFloat ? i : 2 * i + lane / 8 % 2),
                                task.units - 1);
      taps_[i] = task.sweep.taps[task.taps.Divide(unit).remainder];
      starts_[i] =
          task.slabs_at +
          (task.group_taps.Quotient(unit) - job.first_slab) * task.slab_bytes;
      if (kIsFloat) {
        starts_[i] += lane / 4 * (task.slab_bytes / kUnitChannels) +
                      4 * taps_[i].halo_vector;
      }
    }
  }

  // Those of the step's outputs that this lane needs.
  struct Reaches {
    uint2 of[sizeof(T) / 2];
  };

  __device__ __forceinline__ Reaches LookUp(const Ring& ring, int step) const {
    const int lane = threadIdx.x % kWarpSize;
    const uint2* const outputs = reinterpret_cast<const uint2*>(SharedPointer(
                                     ring.stage() + task_.reaches_at)) +
                                 step * (kStepBytes / sizeof(T));
    if constexpr (kIsFloat) {
      return {{outputs[lane % 4], outputs[lane % 4 + 4]}};
    } else {
      return {{outputs[lane / 16 * 8 + lane % 8]}};
    }
  }

  __device__ __forceinline__ void Gather(const Ring& ring,
                                         const Reaches& reaches,
                                         typename S::Rows& rows) const {
    if constexpr (kIsFloat) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto [halo_vector, outside] = reaches.of[half];
        const uint32_t output = ring.stage() + 4 * halo_vector;
#pragma unroll
        for (int i = 0; i < kOwn; ++i) {
          rows[i / 2][2 * half + i % 2] =
              (outside & taps_[i].bits) == 0
                  ? WordAt(SharedPointer(output + starts_[i]), 0)
                  : 0;
        }
      }
      RoundRows<S>(rows);
    } else {
      const auto [halo_vector, outside] = reaches.of[0];
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const uint32_t row =
            ring.stage() + starts_[i] +
            task_.halo_vectors.Offset(static_cast<int>(halo_vector) +
                                      taps_[i].halo_vector);
        LoadMatrices<true>(rows[i], SharedPointer((outside & taps_[i].bits) == 0
                                                      ? row
                                                      : ring.ZerosLike(row)));
      }
    }
  }

 private:
  static constexpr bool kIsFloat = sizeof(T) == 4;
  // The units whose addresses this lane needs.
  static constexpr int kOwn = (kIsFloat ? 2 : 1) * S::kTiles;

  const FilterTask& task_;
  Sweep::Tap taps_[kOwn];
  int starts_[kOwn];
};

template <typename S>
__device__ __forceinline__ void StorePartials(const FilterTask& task,
                                              const FilterJob<S>& job,
                                              S& sums) {
  const int lane = threadIdx.x % kWarpSize;
  const int first = job.first_column + lane % 4 * 2;
  const int rows = task.units * kUnitChannels;
  float* const to = task.partials +
                    (int64_t{job.part} * task.y.channels +
                     job.group * task.y.group_channels + first) *
                        rows +
                    lane / 4;
#pragma unroll
  for (int i = 0; i < S::kColumns / 4; ++i) {
    const int column = i / 2 * 8 + i % 2;
    const int units = first + column < task.y.group_channels ? task.units : 0;
#pragma unroll
    for (int row = 0; row < 2 * S::kTiles; ++row) {
      if (job.Unit(row) < units) {
        to[column * rows + job.Unit(row) * kUnitChannels] = sums.at(row, i);
      }
    }
  }
}

template <typename T, typename S>
__device__ __forceinline__ void MultiplyFilterStages(const FilterTask& task,
                                                     Ring& ring) {
  constexpr int kStepsPerLine = kLineBytes / kStepBytes;
  const FilterJob<S> job(task);
  const UnitGatherer<T, S> gatherer(task, job);
  const int steps = task.sweep.tile_outputs * sizeof(T) / kStepBytes;
  S sums = {};
  sums.Settle();
  typename S::Rows even;
  typename S::Rows odd;
  uint32_t spent = 0;
#pragma unroll 1
  for (int index = job.first_tile; index < job.end_tile; ++index) {
    ring.WaitUntilFull();
    auto next = gatherer.LookUp(ring, 0);
    FenceForTensorCores();
#pragma unroll 1
    for (int step = 0; step < steps; step += 2) {
      const uint64_t columns = SwizzledOperand(
          ring.stage() + step / kStepsPerLine * S::kColumns * kLineBytes +
          step % kStepsPerLine * kStepBytes);
      gatherer.Gather(ring, next, even);
      next = gatherer.LookUp(ring, step + 1);
      sums.template Add<T>(even, columns);
      if (step == 0 && spent != 0) Arrive(spent);
      gatherer.Gather(ring, next, odd);
      next = gatherer.LookUp(ring, std::min(step + 2, steps - 1));
      sums.template Add<T>(odd, columns + kStepBytes / 16);
    }
    spent = ring.empty();
    ring.Advance();
  }
  sums.Settle();
  Arrive(spent);
  StorePartials(task, job, sums);
}

template <typename T, typename S>
__global__ void __launch_bounds__(kThreads, 1)
    FilterKernel(const __grid_constant__ FilterTask task) {
  Ring ring(task.ring, 2 * kLoaders);
  FollowEarlierKernel();
  if (threadIdx.x < kLoaders) {
    LowerRegisterLimit<S::kLoaderRegisters>();
    LoadFilterStages<T, S, S::kLoaderRegisters - kForTheRest>(task, ring);
  } else {
    RaiseRegisterLimit<kRegistersOfBoth - S::kLoaderRegisters>();
    MultiplyFilterStages<T, S>(task, ring);
  }
}

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_FILTER_KERNEL_H_
