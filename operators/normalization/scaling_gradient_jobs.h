// The gradients of SpatialBN and AffineChannel.
#ifndef PORTAFILTER_OPERATORS_NORMALIZATION_SCALING_GRADIENT_JOBS_H_
#define PORTAFILTER_OPERATORS_NORMALIZATION_SCALING_GRADIENT_JOBS_H_

#include <cmath>
#include <cstdint>

#include "operators/normalization/scaling_jobs.h"

namespace portafilter {

struct ScalingGradientPorts {
  const void* x = nullptr;  // Null if only dX is wanted.
  const void* dy = nullptr;
  FloatReader scale;
  // Absent for AffineChannel.
  FloatReader mean;
  // In training, the inverse deviation; else the variance.
  FloatReader spread;
  bool training = false;
  double epsilon = 0;
  void* dx = nullptr;
  FloatWriter dscale;
  FloatWriter dbias;
};

// Gives a part's sums of dy and of dy * (x - mean), for kCount channels.
template <typename T, int kCount>
struct PartSlopesBody {
  using V = Accumulator<T>;
  using Values = Adjacent<T, kCount>;
  struct Term {
    Values x;
    Values dy;
  };

  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t part, const Team& team) const {
    const int64_t run = runs.by_channels.Peel(part);
    V means[kCount];
    for (int c = 0; c < kCount; ++c) {
      means[c] = static_cast<V>(ports.mean.GetOr(run * kCount + c, 0));
    }
    PartSum<T, Team> sums[kCount] = {};
    PartSum<T, Team> moments[kCount] = {};
    const auto read = [&](int64_t at) {
      return Term{static_cast<const Values*>(ports.x)[at],
                  static_cast<const Values*>(ports.dy)[at]};
    };
    const auto add = [&](const Term& term) {
      for (int c = 0; c < kCount; ++c) {
        const V slope = term.dy.items[c];
        sums[c] += slope;
        moments[c] += slope * (term.x.items[c] - means[c]);
      }
    };
    ForEachTerm(runs, part, run, runs.TermsIn(part), team, read, add);
    for (int c = 0; c < kCount; ++c) {
      const auto sum = team.Combine(sums[c], Plus());
      const auto moment = team.Combine(moments[c], Plus());
      if (!team.leads()) continue;
      plan.PairOf(part, run * kCount + c)[0] = sum;
      plan.PairOf(part, run * kCount + c)[1] = moment;
    }
  }

  ChannelLayout runs;
  ScalingPlan plan;
  ScalingGradientPorts ports;
};

// Writes dScale and dBias, and the lines that give dX: from x and dy in
// training, where the statistics depend on x, and else from dy alone.
struct GradientLinesBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t channel, const Team& team) const {
    const int64_t parts = ports.x == nullptr ? 0 : plan.layout.parts;
    double sum = 0;
    double moment = 0;
    for (int64_t i = team.first(); i < parts; i += team.step()) {
      sum += plan.PairOf(i, channel)[0];
      moment += plan.PairOf(i, channel)[1];
    }
    sum = team.Combine(sum, Plus());
    moment = team.Combine(moment, Plus());
    if (!team.leads()) return;

    const double spread = ports.spread.GetOr(channel, 1);
    const double inverse =
        ports.training ? spread : 1 / std::sqrt(spread + ports.epsilon);
    const double gain = ports.scale.Get(channel) * inverse;
    if (ports.dscale.data != nullptr) {
      ports.dscale.Set(channel, moment * inverse);
      ports.dbias.Set(channel, sum);
    }
    if (ports.training && parts > 0) {
      const double share = -gain / plan.layout.terms;
      plan.SetLine(channel,
                   {ports.mean.Get(channel), share * moment * inverse * inverse,
                    share * sum, gain});
    } else {
      plan.SetLine(channel, {0, gain, 0, 0});
    }
  }

  ScalingPlan plan;
  ScalingGradientPorts ports;
};

struct ScalingGradientJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) -> Status {
      if (ports.x != nullptr) {
        PF_RETURN_IF_ERROR(plan.Packs<T>({ports.x, ports.dy})
                               ? SumParts<T, Pack<T>::kSize>(backend)
                               : SumParts<T, 1>(backend));
      }
      PF_RETURN_IF_ERROR(backend.ForEachByTeam(plan.layout.EachChannel(),
                                               GradientLinesBody{plan, ports}));
      return ports.training
                 ? ApplyLines<T>(backend, plan, ports.x, ports.dy, ports.dx)
                 : ApplyLines<T>(backend, plan, ports.dy, nullptr, ports.dx);
    });
  }

  template <typename T, int kCount, typename Backend>
  Status SumParts(const Backend& backend) const {
    const ChannelLayout runs = plan.layout.InRunsOf(kCount);
    return backend.ForEachByTeam(runs.EachPart(),
                                 PartSlopesBody<T, kCount>{runs, plan, ports});
  }

  DataType type;
  ScalingGradientPorts ports;
  ScalingPlan plan;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_NORMALIZATION_SCALING_GRADIENT_JOBS_H_
