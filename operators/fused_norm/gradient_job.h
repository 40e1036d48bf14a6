// FusedNormGradient: one sweep for the sums, and one that writes dX. Z is the
// activation's argument.
#ifndef PORTAFILTER_OPERATORS_FUSED_NORM_GRADIENT_JOB_H_
#define PORTAFILTER_OPERATORS_FUSED_NORM_GRADIENT_JOB_H_

#include <algorithm>
#include <cstdint>

#include "operators/common/float_view.h"
#include "operators/common/indexing.h"
#include "operators/fused_norm/layout.h"
#include "operators/fused_norm/runs.h"

namespace portafilter {

// The sums of dZ and of dZ * (X - mean). With `kWritesDz` it also adds up two
// terms of dY, or takes the slope from Y, and leaves dZ for the second sweep.
template <typename Form, bool kWritesDz>
struct GradientSumsPass {
  static constexpr int kChannels = Form::kChannels;
  static constexpr int kRowsInFlight = kWritesDz ? 2 : 4;
  static constexpr bool kSums = true;
  using Real = Form::Real;
  using Stored = Form::Stored;
  using Sum = Form::Sum;

  struct State {
    Real mean[kChannels];
    Real gain[kChannels];
    Real shift[kChannels];
    Sum sum[kChannels];
    Sum moment[kChannels];
  };
  struct Row {
    Stored x;
    Stored dy;
    Stored other_dy;
    Stored y;
  };

  PF_HOST_DEVICE State Begin(int64_t plane, int64_t /*at*/) const {
    State state = {};
    for (int c = 0; c < kChannels; ++c) {
      state.mean[c] = statistics[plane + c].mean;
      state.gain[c] = statistics[plane + c].gain;
      state.shift[c] = statistics[plane + c].shift;
    }
    return state;
  }

  PF_HOST_DEVICE Row Load(int64_t at) const {
    Row row = {x[at], dy[at]};
    if (kWritesDz && other_dy != nullptr) row.other_dy = other_dy[at];
    if (kWritesDz && y != nullptr) row.y = y[at];
    return row;
  }

  PF_HOST_DEVICE void Take(State& state, const Row& row, int64_t at) const {
    Real z[kChannels];
    Real g[kChannels];
    for (int c = 0; c < kChannels; ++c) {
      z[c] = kWritesDz && y != nullptr
                 ? row.y[c]
                 : Normalized(row.x[c], state.gain[c], state.shift[c]);
      g[c] = kWritesDz ? row.dy[c] + row.other_dy[c] : row.dy[c];
    }
    DifferentiateRun(activation, z, g);
    if constexpr (kWritesDz) {
      // The sums are of what the second sweep reads.
      const Stored rounded = Stored::Of(g);
      dz[at] = rounded;
      for (int c = 0; c < kChannels; ++c) g[c] = rounded[c];
    }
    for (int c = 0; c < kChannels; ++c) {
      state.sum[c] += g[c];
      state.moment[c] += static_cast<Sum>(g[c]) * (row.x[c] - state.mean[c]);
    }
  }

  PF_HOST_DEVICE SumPair Sums(const State& state, int c,
                              int64_t /*count*/) const {
    return {state.sum[c], state.moment[c]};
  }

  const PlaneStatistics<Real>* statistics;
  Activation activation;
  const Stored* x;
  const Stored* dy;
  const Stored* other_dy;
  const Stored* y;
  Stored* dz;
};

// What follows from the sums. Within a group, dX = gain * dZ + first * X +
// second, where the two are that group's `corrections`. The results are the
// groups, and then the channels, for dScale and dBias.
template <typename Real>
struct GradientTotalsBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t index, const Team& team) const {
    const int64_t channels = layout.shape.channels;
    const bool is_group = index < groups;
    const int64_t first = is_group ? index * layout.members : index - groups;
    const int64_t planes = is_group ? layout.members : layout.shape.samples;
    double sum = 0;
    double moment = 0;
    for (int64_t i = team.first(); i < planes * sums.parts.value();
         i += team.step()) {
      int64_t nth = i;
      const int64_t part = sums.parts.Peel(nth);
      const int64_t plane = first + nth * (is_group ? 1 : channels);
      SumPair pair = sums.At(plane, part);
      const PlaneStatistics<Real> facts = statistics[plane];
      // A convolution does not know the mean.
      if (sums.given != nullptr) pair.second -= facts.mean * pair.first;
      sum += pair.first * (is_group ? facts.gain : 1);
      moment +=
          pair.second *
          (is_group ? facts.gain : facts.InverseDeviation(layout.epsilon));
    }
    sum = team.Combine(sum, Plus());
    moment = team.Combine(moment, Plus());
    if (!is_group) {
      if (team.leads()) dscale.Set(first, moment);
      if (team.leads()) dbias.Set(first, sum);
      return;
    }
    const PlaneStatistics<Real> facts = statistics[first];
    const auto slope = static_cast<Real>(
        -moment / (layout.count() * (facts.variance + layout.epsilon)));
    for (int64_t i = team.first(); i < layout.members; i += team.step()) {
      corrections[first + i] = {
          slope, -sum / layout.count() - double{slope} * facts.mean};
    }
  }

  NormLayout layout;
  int64_t groups;
  PartSums<Real> sums;
  const PlaneStatistics<Real>* statistics;
  SumPair* corrections;
  FloatWriter dscale;
  FloatWriter dbias;
};

template <typename Form>
struct InputGradientPass {
  static constexpr int kChannels = Form::kChannels;
  static constexpr int kRowsInFlight = 4;
  static constexpr bool kSums = false;
  using Real = Form::Real;
  using Stored = Form::Stored;

  struct State {
    Real gain[kChannels];
    Real shift[kChannels];
    Real slope[kChannels];
    Real offset[kChannels];
  };
  struct Row {
    Stored x;
    Stored dy;
  };

  PF_HOST_DEVICE State Begin(int64_t plane, int64_t /*at*/) const {
    State state = {};
    for (int c = 0; c < kChannels; ++c) {
      state.gain[c] = statistics[plane + c].gain;
      state.shift[c] = statistics[plane + c].shift;
      state.slope[c] = static_cast<Real>(corrections[plane + c].first);
      state.offset[c] = static_cast<Real>(corrections[plane + c].second);
    }
    return state;
  }

  PF_HOST_DEVICE Row Load(int64_t at) const { return {x[at], dy[at]}; }

  PF_HOST_DEVICE void Take(State& state, const Row& row, int64_t at) const {
    Real z[kChannels];
    Real g[kChannels];
    for (int c = 0; c < kChannels; ++c) {
      z[c] = Normalized(row.x[c], state.gain[c], state.shift[c]);
      g[c] = row.dy[c];
    }
    DifferentiateRun(activation, z, g);
    for (int c = 0; c < kChannels; ++c) {
      g[c] =
          state.gain[c] * g[c] + (state.slope[c] * row.x[c] + state.offset[c]);
    }
    dx[at] = Stored::Of(g);
  }

  const PlaneStatistics<Real>* statistics;
  const SumPair* corrections;
  Activation activation;
  const Stored* x;
  const Stored* dy;
  Stored* dx;
};

struct FusedNormGradientJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchRunForm<Backend>(
        type, layout.shape.channels, {x, dy, other_dy, y, dx, dz},
        [&]<typename Form>(Form) {
          return dz == nullptr ? RunAs<Form, false>(backend)
                               : RunAs<Form, true>(backend);
        });
  }

  template <typename Form, bool kWritesDz, typename Backend>
  Status RunAs(const Backend& backend) const {
    using Real = Form::Real;
    using Stored = Form::Stored;
    const auto* planes = static_cast<const PlaneStatistics<Real>*>(statistics);
    const GradientSumsPass<Form, kWritesDz> sums = {
        planes,
        activation,
        static_cast<const Stored*>(x),
        static_cast<const Stored*>(dy),
        static_cast<const Stored*>(other_dy),
        static_cast<const Stored*>(y),
        static_cast<Stored*>(dz)};
    PF_ASSIGN_OR_RETURN(
        const PartSums<Real> found,
        FindSums<Real>(backend, layout.shape, sums, given, workspace));
    SumPair* corrections = workspace + layout.PartPairs();
    PF_RETURN_IF_ERROR(backend.ForEachByTeam(
        {layout.groups() + layout.shape.channels,
         std::max(layout.members, layout.shape.samples) * found.parts.value()},
        GradientTotalsBody<Real>{layout, layout.groups(), found, planes,
                                 corrections, dscale, dbias}));
    const InputGradientPass<Form> last = {
        planes,
        corrections,
        kWritesDz ? Activation::kIdentity : activation,
        sums.x,
        kWritesDz ? sums.dz : sums.dy,
        static_cast<Stored*>(dx)};
    return Sweep(backend, layout.shape, last, nullptr).status();
  }

  DataType type;
  NormLayout layout;
  Activation activation;
  const void* x;
  const void* statistics;
  const void* dy;
  const void* y;         // Optional.
  const void* other_dy;  // Optional.
  void* dx;
  FloatWriter dscale;
  FloatWriter dbias;
  SumPair* workspace;
  void* dz;  // With either of the optional ones.
  GivenSums given;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FUSED_NORM_GRADIENT_JOB_H_
