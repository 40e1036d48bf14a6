// SpatialBN and AffineChannel: each channel goes through a line of its own.
#ifndef PORTAFILTER_OPERATORS_NORMALIZATION_SCALING_JOBS_H_
#define PORTAFILTER_OPERATORS_NORMALIZATION_SCALING_JOBS_H_

#include <cmath>
#include <cstdint>

#include "core/data_type.h"
#include "operators/common/elementwise.h"
#include "operators/common/float_view.h"
#include "operators/common/job.h"
#include "operators/normalization/channel_layout.h"

namespace portafilter {

// Maps x and z to (x - center) * gain + shift + z * weight. Subtracting first
// keeps the digits of data that lies far from zero.
template <typename V>
struct alignas(16) Line {
  V center;
  V gain;
  V shift;
  V weight;
};

// The scratch memory of both passes.
struct ScalingPlan {
  static constexpr int kLineValues = 4;

  // The shift makes up for the rounding of the center.
  PF_HOST_DEVICE void SetLine(int64_t channel, const Line<double>& line) const {
    const double center = lines.type == DataType::kFloat64
                              ? line.center
                              : static_cast<float>(line.center);
    const int64_t at = channel * kLineValues;
    lines.Set(at, center);
    lines.Set(at + 1, line.gain);
    lines.Set(at + 2, line.shift + (center - line.center) * line.gain);
    lines.Set(at + 3, line.weight);
  }

  PF_HOST_DEVICE double* PairOf(int64_t part, int64_t channel) const {
    return pairs + 2 * (part * layout.channels + channel);
  }

  ChannelLayout layout;
  FloatWriter lines;        // A Line for each channel, in the accumulator type.
  double* pairs = nullptr;  // Two sums for each part of each channel.
};

// `z` may be null. The output may be an input.
template <typename T>
struct ApplyLinesBody {
  PF_HOST_DEVICE void operator()(int64_t index) const {
    using V = Accumulator<T>;
    const ChannelLayout& layout = plan.layout;
    const int64_t start = index * Pack<T>::kSize;
    const int64_t left = layout.size() - start;
    int64_t plane = start;
    int64_t within = layout.inner.Peel(plane);
    int64_t channel = layout.by_channels.Peel(plane);
    Pack<T> pack = Pack<T>::Load(x + start, left);
    const Pack<T> other = z == nullptr ? pack : Pack<T>::Load(z + start, left);
    for (int i = 0; i < Pack<T>::kSize; ++i) {
      const auto line = static_cast<const Line<V>*>(plan.lines.data)[channel];
      V value = (pack.items[i] - line.center) * line.gain + line.shift;
      if (z != nullptr) value += other.items[i] * line.weight;
      pack.items[i] = static_cast<T>(value);
      if (++within == layout.inner.value()) {
        within = 0;
        if (++channel == layout.channels) channel = 0;
      }
    }
    pack.Store(output + start, left);
  }

  ScalingPlan plan;
  const T* x;
  const T* z;
  T* output;
};

template <typename T, typename Backend>
Status ApplyLines(const Backend& backend, const ScalingPlan& plan,
                  const void* x, const void* z, void* output) {
  return backend.ForEach(
      Pack<T>::CountIn(plan.layout.size()),
      ApplyLinesBody<T>{plan, static_cast<const T*>(x),
                        static_cast<const T*>(z), static_cast<T*>(output)});
}

// Gives a part's mean, and its sum of squares about that mean. The second pass
// measures from the first one's rough mean, so nothing large cancels.
template <typename T>
struct PartMomentsBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t part, const Team& team) const {
    using V = Accumulator<T>;
    const ChannelLayout& layout = plan.layout;
    const int64_t channel = layout.by_channels.Peel(part);
    const int64_t begin = part * ChannelLayout::kPartTerms;
    const int64_t count = layout.TermsIn(part);
    V rough = 0;
    for (int64_t i = team.first(); i < count; i += team.step()) {
      rough += x[layout.Offset(channel, begin + i)];
    }
    rough = team.Combine(rough, Plus()) / count;
    V sum = 0;
    V squares = 0;
    for (int64_t i = team.first(); i < count; i += team.step()) {
      const V distance = x[layout.Offset(channel, begin + i)] - rough;
      sum += distance;
      squares += distance * distance;
    }
    const double total = team.Combine(sum, Plus());
    const double spread = team.Combine(squares, Plus()) - total * total / count;
    if (!team.leads()) return;
    double* pair = plan.PairOf(part, channel);
    pair[0] = rough + total / count;
    pair[1] = spread < 0 ? 0 : spread;
  }

  ScalingPlan plan;
  const T* x;
};

struct ScalingInputs {
  FloatReader scale;
  FloatReader bias;
  // Absent for AffineChannel.
  FloatReader mean;
  FloatReader variance;
  double epsilon = 0;
};

// What training writes besides Y.
struct BatchOutputs {
  FloatWriter running_mean;
  FloatWriter running_variance;
  FloatWriter mean;
  FloatWriter inverse_deviation;
  double momentum = 0;
};

struct GivenLinesBody {
  PF_HOST_DEVICE void operator()(int64_t channel) const {
    const double deviation =
        std::sqrt(in.variance.GetOr(channel, 1) + in.epsilon);
    plan.SetLine(channel,
                 {in.mean.GetOr(channel, 0), in.scale.Get(channel) / deviation,
                  in.bias.Get(channel), 0});
  }

  ScalingPlan plan;
  ScalingInputs in;
};

// Merges the parts' moments (Chan, Golub and LeVeque, 1979).
struct BatchLinesBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t channel, const Team& team) const {
    const ChannelLayout& layout = plan.layout;
    const double count = layout.terms > 0 ? layout.terms : 1;
    double mean = 0;
    for (int64_t i = team.first(); i < layout.parts; i += team.step()) {
      mean += plan.PairOf(i, channel)[0] * layout.TermsIn(i);
    }
    mean = team.Combine(mean, Plus()) / count;
    double spread = 0;
    for (int64_t i = team.first(); i < layout.parts; i += team.step()) {
      const double* pair = plan.PairOf(i, channel);
      const double distance = pair[0] - mean;
      spread += pair[1] + distance * distance * layout.TermsIn(i);
    }
    spread = team.Combine(spread, Plus());
    if (!team.leads()) return;

    const double inverse = 1 / std::sqrt(spread / count + in.epsilon);
    plan.SetLine(channel, {mean, in.scale.Get(channel) * inverse,
                           in.bias.Get(channel), 0});
    out.mean.Set(channel, mean);
    out.inverse_deviation.Set(channel, inverse);
    const double kept = layout.terms > 0 ? out.momentum : 1;
    const double unbiased = count > 1 ? spread / (count - 1) : 0;
    out.running_mean.Set(channel,
                         kept * in.mean.Get(channel) + (1 - kept) * mean);
    out.running_variance.Set(
        channel, kept * in.variance.Get(channel) + (1 - kept) * unbiased);
  }

  ScalingPlan plan;
  ScalingInputs in;
  BatchOutputs out;
};

struct ScalingJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    const ChannelLayout& layout = plan.layout;
    return DispatchFloat(type, [&]<typename T>(T) -> Status {
      if (training) {
        PF_RETURN_IF_ERROR(backend.ForEachByTeam(
            layout.EachPart(),
            PartMomentsBody<T>{plan, static_cast<const T*>(x)}));
        PF_RETURN_IF_ERROR(backend.ForEachByTeam(
            layout.EachChannel(), BatchLinesBody{plan, in, batch}));
      } else {
        PF_RETURN_IF_ERROR(
            backend.ForEach(layout.channels, GivenLinesBody{plan, in}));
      }
      return ApplyLines<T>(backend, plan, x, nullptr, y);
    });
  }

  DataType type = DataType::kFloat32;
  const void* x = nullptr;
  void* y = nullptr;
  ScalingInputs in;
  bool training = false;
  BatchOutputs batch;
  ScalingPlan plan;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_NORMALIZATION_SCALING_JOBS_H_
