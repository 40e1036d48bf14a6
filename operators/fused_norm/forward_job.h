// FusedNorm: one sweep for the sums, and one that writes Y.
#ifndef PORTAFILTER_OPERATORS_FUSED_NORM_FORWARD_JOB_H_
#define PORTAFILTER_OPERATORS_FUSED_NORM_FORWARD_JOB_H_

#include <cstdint>

#include "operators/common/float_view.h"
#include "operators/fused_norm/layout.h"
#include "operators/fused_norm/runs.h"

namespace portafilter {

// The sums of X and of its squares. A thread takes them about its first value,
// so that data far from zero keeps its digits.
template <typename Form>
struct MomentsPass {
  static constexpr int kChannels = Form::kChannels;
  static constexpr int kRowsInFlight = 8;
  static constexpr bool kSums = true;
  using Row = Form::Stored;
  using Sum = Form::Sum;

  struct State {
    Sum center[kChannels];
    Sum sum[kChannels];
    Sum squares[kChannels];
  };

  PF_HOST_DEVICE State Begin(int64_t /*plane*/, int64_t at) const {
    State state = {};
    const Row first = x[at];
    for (int c = 0; c < kChannels; ++c) state.center[c] = first[c];
    return state;
  }

  PF_HOST_DEVICE Row Load(int64_t at) const { return x[at]; }

  PF_HOST_DEVICE void Take(State& state, const Row& row, int64_t /*at*/) const {
    for (int c = 0; c < kChannels; ++c) {
      const Sum distance = row[c] - state.center[c];
      state.sum[c] += distance;
      state.squares[c] += distance * distance;
    }
  }

  PF_HOST_DEVICE SumPair Sums(const State& state, int c, int64_t count) const {
    const double center = state.center[c];
    const double sum = state.sum[c];
    const double base = center * static_cast<double>(count);
    return {sum + base, state.squares[c] + center * (2 * sum + base)};
  }

  const Row* x;
};

template <typename Real>
struct GroupStatisticsBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t group, const Team& team) const {
    const int64_t first = group * layout.members;
    SumPair total = {};
    for (int64_t i = team.first(); i < layout.members * sums.parts.value();
         i += team.step()) {
      int64_t member = i;
      const int64_t part = sums.parts.Peel(member);
      const SumPair pair = sums.At(first + member, part);
      total.first += pair.first;
      total.second += pair.second;
    }
    total = {team.Combine(total.first, Plus()),
             team.Combine(total.second, Plus())};
    const double mean = total.first / layout.count();
    const double variance = total.second / layout.count() - mean * mean;
    PlaneStatistics<Real> plane = {
        static_cast<Real>(mean),
        static_cast<Real>(variance < 0 ? 0 : variance)};
    for (int64_t i = team.first(); i < layout.members; i += team.step()) {
      const int64_t channel = (first + i) % layout.shape.channels;
      plane.gain = static_cast<Real>(scale.Get(channel) *
                                     plane.InverseDeviation(layout.epsilon));
      plane.shift = static_cast<Real>(bias.Get(channel) - mean * plane.gain);
      statistics[first + i] = plane;
    }
  }

  NormLayout layout;
  PartSums<Real> sums;
  FloatReader scale;
  FloatReader bias;
  PlaneStatistics<Real>* statistics;
};

template <typename Form>
struct NormalizePass {
  static constexpr int kChannels = Form::kChannels;
  static constexpr int kRowsInFlight = 6;
  static constexpr bool kSums = false;
  using Real = Form::Real;
  using Stored = Form::Stored;

  struct State {
    Real gain[kChannels];
    Real shift[kChannels];
  };
  struct Row {
    Stored x;
    Stored residual;
  };

  PF_HOST_DEVICE State Begin(int64_t plane, int64_t /*at*/) const {
    State state = {};
    for (int c = 0; c < kChannels; ++c) {
      state.gain[c] = statistics[plane + c].gain;
      state.shift[c] = statistics[plane + c].shift;
    }
    return state;
  }

  PF_HOST_DEVICE Row Load(int64_t at) const {
    Row row = {x[at]};
    if (residual != nullptr) row.residual = residual[at];
    return row;
  }

  PF_HOST_DEVICE void Take(State& state, const Row& row, int64_t at) const {
    Real z[kChannels];
    for (int c = 0; c < kChannels; ++c) {
      z[c] = Normalized(row.x[c], state.gain[c], state.shift[c]);
    }
    if (residual != nullptr) {
      for (int c = 0; c < kChannels; ++c) z[c] += row.residual[c];
    }
    ActivateRun(activation, z);
    y[at] = Stored::Of(z);
  }

  const PlaneStatistics<Real>* statistics;
  Activation activation;
  const Stored* x;
  const Stored* residual;
  Stored* y;
};

struct FusedNormJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchRunForm<Backend>(
        type, layout.shape.channels, {x, residual, y},
        [&]<typename Form>(Form) { return RunAs<Form>(backend); });
  }

  template <typename Form, typename Backend>
  Status RunAs(const Backend& backend) const {
    using Real = Form::Real;
    using Stored = Form::Stored;
    const auto* in = static_cast<const Stored*>(x);
    auto* planes = static_cast<PlaneStatistics<Real>*>(statistics);
    PF_ASSIGN_OR_RETURN(
        const PartSums<Real> sums,
        FindSums<Real>(backend, layout.shape, MomentsPass<Form>{in}, given,
                       workspace));
    PF_RETURN_IF_ERROR(backend.ForEachByTeam(
        {layout.groups(), layout.members * sums.parts.value()},
        GroupStatisticsBody<Real>{layout, sums, scale, bias, planes}));
    if (y == nullptr) return OkStatus();
    const NormalizePass<Form> normalize = {planes, activation, in,
                                           static_cast<const Stored*>(residual),
                                           static_cast<Stored*>(y)};
    return Sweep(backend, layout.shape, normalize, nullptr).status();
  }

  DataType type;
  NormLayout layout;
  Activation activation;
  const void* x;
  FloatReader scale;
  FloatReader bias;
  const void* residual;  // Optional.
  void* y;               // Optional.
  void* statistics;
  SumPair* workspace;
  GivenSums given;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FUSED_NORM_FORWARD_JOB_H_
