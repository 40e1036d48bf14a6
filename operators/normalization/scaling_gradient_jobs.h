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

// Gives a part's sums of dy and of dy * (x - mean).
template <typename T>
struct PartSlopesBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t part, const Team& team) const {
    using V = Accumulator<T>;
    const ChannelLayout& layout = plan.layout;
    const int64_t channel = layout.by_channels.Peel(part);
    const auto mean = static_cast<V>(ports.mean.GetOr(channel, 0));
    V sum = 0;
    V moment = 0;
    for (int64_t i = team.first(); i < layout.TermsIn(part); i += team.step()) {
      const int64_t at =
          layout.Offset(channel, part * ChannelLayout::kPartTerms + i);
      const V slope = static_cast<const T*>(ports.dy)[at];
      sum += slope;
      moment += slope * (static_cast<const T*>(ports.x)[at] - mean);
    }
    sum = team.Combine(sum, Plus());
    moment = team.Combine(moment, Plus());
    if (!team.leads()) return;
    plan.PairOf(part, channel)[0] = sum;
    plan.PairOf(part, channel)[1] = moment;
  }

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
        PF_RETURN_IF_ERROR(backend.ForEachByTeam(
            plan.layout.EachPart(), PartSlopesBody<T>{plan, ports}));
      }
      PF_RETURN_IF_ERROR(backend.ForEachByTeam(plan.layout.EachChannel(),
                                               GradientLinesBody{plan, ports}));
      return ports.training
                 ? ApplyLines<T>(backend, plan, ports.x, ports.dy, ports.dx)
                 : ApplyLines<T>(backend, plan, ports.dy, nullptr, ports.dx);
    });
  }

  DataType type;
  ScalingGradientPorts ports;
  ScalingPlan plan;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_NORMALIZATION_SCALING_GRADIENT_JOBS_H_
