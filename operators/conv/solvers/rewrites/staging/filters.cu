#include "core/cuda/divisor.h"
#include "core/cuda/launch.h"
#include "operators/conv/solvers/rewrites/staging/filters.h"

namespace portafilter {
namespace {

// Numbers the filter's values as (filter, tap, channel), and finds each in both
// forms.
class FilterMap {
 public:
  struct Offsets {
    int64_t own;
    int64_t staged;
  };

  FilterMap(const ConvProblem& problem, const ConvProblem& staged)
      : own_(problem.filter_layout()),
        staged_(staged.filter_layout()),
        channels_(own_.channels),
        taps_(own_.positions),
        channels_of_phase_(static_cast<int>(staged_.channels)) {
    for (int a = 0; a < 3; ++a) {
      const ConvAxis& from = problem.geometry.axes[a];
      const ConvAxis& to = staged.geometry.axes[a];
      axes_[a] = {Divisor(from.kernel), Divisor(from.stride / to.stride),
                  static_cast<int>(to.kernel)};
      channels_of_phase_ /= axes_[a].phases.value();
    }
  }

  __device__ Offsets Find(int index) const {
    const auto [rest, channel] = channels_.Divide(index);
    const auto [filter, tap] = taps_.Divide(rest);
    int taps_left = tap;
    int staged_tap = 0;
    int phase = 0;
    int tap_step = 1;
    int phase_step = 1;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const auto along = axes_[a].kernel.Divide(taps_left);
      const auto folded = axes_[a].phases.Divide(along.remainder);
      staged_tap += folded.quotient * tap_step;
      phase += folded.remainder * phase_step;
      tap_step *= axes_[a].staged_kernel;
      phase_step *= axes_[a].phases.value();
      taps_left = along.quotient;
    }
    return {own_.Index(filter, channel, tap),
            staged_.Index(filter, phase * channels_of_phase_ + channel,
                          staged_tap)};
  }

 private:
  struct Axis {
    Divisor kernel;
    Divisor phases;
    int staged_kernel;
  };

  Layout own_;
  Layout staged_;
  Divisor channels_;
  Divisor taps_;
  int channels_of_phase_;
  Axis axes_[3];
};

template <typename T>
struct Stage {
  __device__ void operator()(int64_t index) const {
    const FilterMap::Offsets at = map.Find(index);
    to[at.staged] = from[at.own];
  }

  FilterMap map;
  const T* from;
  T* to;
};

template <typename T>
struct Unstage {
  __device__ void operator()(int64_t index) const {
    const FilterMap::Offsets at = map.Find(index);
    to[at.own] = accumulate ? T(to[at.own] + from[at.staged]) : from[at.staged];
  }

  FilterMap map;
  bool accumulate;
  const T* from;
  T* to;
};

}  // namespace

Status StageFilter(const ConvProblem& problem, const ConvProblem& staged,
                   const void* w, void* staged_w, Stream stream) {
  const int64_t size = problem.geometry.w_size();
  if (staged.geometry.w_size() != size) {
    PF_RETURN_IF_ERROR(PF_CUDA(cudaMemsetAsync, staged_w, 0,
                               staged.geometry.w_size() * SizeOf(staged.type),
                               stream));
  }
  return DispatchFloat(problem.type, [&]<typename T>(T) {
    return LaunchForEachIndex(size, stream,
                              Stage<T>{{problem, staged},
                                       static_cast<const T*>(w),
                                       static_cast<T*>(staged_w)});
  });
}

Status UnstageFilterGradient(const ConvProblem& problem,
                             const ConvProblem& staged, const void* staged_dw,
                             void* dw, Stream stream) {
  return DispatchFloat(problem.type, [&]<typename T>(T) {
    return LaunchForEachIndex(problem.geometry.w_size(), stream,
                              Unstage<T>{{problem, staged},
                                         problem.accumulate,
                                         static_cast<const T*>(staged_dw),
                                         static_cast<T*>(dw)});
  });
}

}  // namespace portafilter
