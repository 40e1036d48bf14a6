#include "core/cuda/divisor.h"
#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/rewrites/staging/filters.h"

namespace portafilter {
namespace {

// Numbers runs of the filter's channels as (filter, run, tap), and finds each
// in both forms. A run has up to 16 bytes.
class FilterMap {
 public:
  struct Offsets {
    int64_t own;
    int64_t staged;
    int channels;  // From the run's first on.
  };

  FilterMap(const ConvProblem& problem, const ConvProblem& staged)
      : own_(problem.filter_layout()),
        staged_(staged.filter_layout()),
        run_(kMaxAlignment / static_cast<int>(SizeOf(problem.type))),
        runs_(CeilDiv(own_.channels, run_)),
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

  int64_t runs_of_filter() const {
    return int64_t{runs_.value()} * taps_.value();
  }
  __device__ int64_t own_step() const { return own_.channel_stride(); }

  __device__ Offsets Find(int index) const {
    const auto [rest, tap] = taps_.Divide(index);
    const auto [filter, run] = runs_.Divide(rest);
    const int channel = run * run_;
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
    return {
        own_.Index(filter, channel, tap),
        staged_.Index(filter, phase * channels_of_phase_ + channel, staged_tap),
        static_cast<int>(own_.channels) - channel};
  }

 private:
  struct Axis {
    Divisor kernel;
    Divisor phases;
    int staged_kernel;
  };

  Layout own_;
  Layout staged_;
  int run_;
  Divisor runs_;
  Divisor taps_;
  int channels_of_phase_;
  Axis axes_[3];
};

template <typename T>
struct Stage {
  __device__ void operator()(int64_t index) const {
    const FilterMap::Offsets at = map.Find(index);
    Packed<T, kPerVector<T>> run = {};
#pragma unroll
    for (int i = 0; i < kPerVector<T>; ++i) {
      if (i < at.channels) run[i] = from[at.own + i * map.own_step()];
    }
    if (at.staged % kPerVector<T> == 0 && at.channels >= kPerVector<T>) {
      return run.Store(to + at.staged);
    }
#pragma unroll
    for (int i = 0; i < kPerVector<T>; ++i) {
      if (i < at.channels) to[at.staged + i] = run[i];
    }
  }

  FilterMap map;
  const T* from;
  T* to;
};

template <typename T>
struct Unstage {
  __device__ void operator()(int64_t index) const {
    const FilterMap::Offsets at = map.Find(index);
    Packed<T, kPerVector<T>> run = {};
    if (at.staged % kPerVector<T> == 0 && at.channels >= kPerVector<T>) {
      run = Packed<T, kPerVector<T>>::Load(from + at.staged);
    } else {
#pragma unroll
      for (int i = 0; i < kPerVector<T>; ++i) {
        if (i < at.channels) run[i] = from[at.staged + i];
      }
    }
#pragma unroll
    for (int i = 0; i < kPerVector<T>; ++i) {
      if (i >= at.channels) continue;
      T& value = to[at.own + i * map.own_step()];
      value = accumulate ? T(value + run[i]) : run[i];
    }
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
  const FilterMap map(problem, staged);
  return DispatchWordType(problem.type, [&]<typename T>(T) {
    return LaunchForEachIndex(
        problem.geometry.filters * map.runs_of_filter(), stream,
        Stage<T>{map, static_cast<const T*>(w), static_cast<T*>(staged_w)});
  });
}

Status UnstageFilterGradient(const ConvProblem& problem,
                             const ConvProblem& staged, const void* staged_dw,
                             void* dw, Stream stream) {
  const FilterMap map(problem, staged);
  return DispatchWordType(problem.type, [&]<typename T>(T) {
    return LaunchForEachIndex(
        problem.geometry.filters * map.runs_of_filter(), stream,
        Unstage<T>{map, problem.accumulate, static_cast<const T*>(staged_dw),
                   static_cast<T*>(dw)});
  });
}

}  // namespace portafilter
