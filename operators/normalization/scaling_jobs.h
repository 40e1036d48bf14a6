// SpatialBN and AffineChannel: each channel goes through a line of its own.
#ifndef PORTAFILTER_OPERATORS_NORMALIZATION_SCALING_JOBS_H_
#define PORTAFILTER_OPERATORS_NORMALIZATION_SCALING_JOBS_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/data_type.h"
#include "operators/common/adjacent.h"
#include "operators/common/float_view.h"
#include "operators/common/job.h"
#include "operators/normalization/channel_layout.h"

namespace portafilter {

// Maps x and z to (x - center) * gain + shift + z * weight. Subtracting first
// keeps the digits of data that lies far from zero.
template <typename V>
struct alignas(16) Line {
  PF_HOST_DEVICE V At(V x) const { return (x - center) * gain + shift; }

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

  // Whether a thread can take a Pack of channels from each of the arrays.
  template <typename T>
  bool Packs(std::initializer_list<const void*> arrays) const {
    return layout.inner.value() == 1 &&
           HasWholePacks<T>(layout.channels, arrays);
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
      V value = line.At(pack.items[i]);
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

// The same for whole Packs of channels. A thread keeps its lines for several
// positions, as they are many times the size of its data.
template <typename T>
struct ApplyLinesToPacksBody {
  static constexpr int kAhead = 4;
  static constexpr int kPositions = 2 * kAhead;

  PF_HOST_DEVICE void operator()(int64_t index) const {
    using V = Accumulator<T>;
    const int64_t column = runs.by_channels.Peel(index);
    Line<V> own[Pack<T>::kSize];
    for (int i = 0; i < Pack<T>::kSize; ++i) {
      own[i] = lines[column * Pack<T>::kSize + i];
    }
    for (int done = 0; done < kPositions; done += kAhead) {
      const int64_t first = index * kPositions + done;
      Pack<T> xs[kAhead] = {};
      Pack<T> zs[kAhead] = {};
      for (int p = 0; p < kAhead; ++p) {
        if (first + p >= runs.terms) continue;
        xs[p] = x[(first + p) * runs.channels + column];
        if (z != nullptr) zs[p] = z[(first + p) * runs.channels + column];
      }
      for (int p = 0; p < kAhead; ++p) {
        Pack<T> result;
        for (int i = 0; i < Pack<T>::kSize; ++i) {
          V value = own[i].At(xs[p].items[i]);
          if (z != nullptr) value += zs[p].items[i] * own[i].weight;
          result.items[i] = static_cast<T>(value);
        }
        if (first + p >= runs.terms) continue;
        output[(first + p) * runs.channels + column] = result;
      }
    }
  }

  ChannelLayout runs;
  const Line<Accumulator<T>>* lines;
  const Pack<T>* x;
  const Pack<T>* z;
  Pack<T>* output;
};

template <typename T, typename Backend>
Status ApplyLines(const Backend& backend, const ScalingPlan& plan,
                  const void* x, const void* z, void* output) {
  if (plan.Packs<T>({x, z, output})) {
    using Body = ApplyLinesToPacksBody<T>;
    const ChannelLayout runs = plan.layout.InRunsOf(Pack<T>::kSize);
    return backend.ForEach(
        CeilDiv(runs.terms, Body::kPositions) * runs.channels,
        Body{runs, static_cast<const Line<Accumulator<T>>*>(plan.lines.data),
             static_cast<const Pack<T>*>(x), static_cast<const Pack<T>*>(z),
             static_cast<Pack<T>*>(output)});
  }
  return backend.ForEach(
      Pack<T>::CountIn(plan.layout.size()),
      ApplyLinesBody<T>{plan, static_cast<const T*>(x),
                        static_cast<const T*>(z), static_cast<T*>(output)});
}

// The type in which a thread sums its share of a part. On a GPU that share is
// short, but the CPU's one thread takes the whole part.
template <typename T, typename Team>
using PartSum =
    std::conditional_t<std::is_same_v<Team, CpuTeam>, double, Accumulator<T>>;

// One thread's share of the first `count` terms of a part. It reads ahead,
// since one load at a time cannot keep the memory busy.
template <typename Team, typename Read, typename Add>
PF_HOST_DEVICE void ForEachTerm(const ChannelLayout& runs, int64_t part,
                                int64_t run, int64_t count, const Team& team,
                                const Read& read, const Add& add) {
  constexpr int kAhead = 4;
  const int64_t begin = part * runs.part_terms;
  for (int64_t i = team.first(); i < count; i += kAhead * team.step()) {
    decltype(read(0)) terms[kAhead];
    for (int k = 0; k < kAhead; ++k) {
      const int64_t term = i + k * team.step();
      terms[k] = read(runs.Offset(run, begin + (term < count ? term : i)));
    }
    for (int k = 0; k < kAhead; ++k) {
      if (i + k * team.step() < count) add(terms[k]);
    }
  }
}

// Gives a part's mean, and its sum of squares about that mean, for kCount
// channels. The second pass measures from the first one's rough mean, so
// nothing large cancels. For 16-bit data, a few terms give a mean that is near
// enough.
template <typename T, int kCount>
struct PartMomentsBody {
  using V = Accumulator<T>;
  using Term = Adjacent<T, kCount>;

  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t part, const Team& team) const {
    const int64_t run = runs.by_channels.Peel(part);
    const int64_t count = runs.TermsIn(part);
    const int64_t sampled = sizeof(T) == 2 && count > 8 ? 8 : count;
    const auto read = [&](int64_t at) { return x[at]; };
    V rough[kCount] = {};
    ForEachTerm(runs, part, run, sampled, team, read, [&](const Term& term) {
      for (int c = 0; c < kCount; ++c) rough[c] += term.items[c];
    });
    for (int c = 0; c < kCount; ++c) {
      rough[c] = team.Combine(rough[c], Plus()) / sampled;
    }
    PartSum<T, Team> sums[kCount] = {};
    PartSum<T, Team> squares[kCount] = {};
    ForEachTerm(runs, part, run, count, team, read, [&](const Term& term) {
      for (int c = 0; c < kCount; ++c) {
        const V distance = term.items[c] - rough[c];
        sums[c] += distance;
        squares[c] += distance * distance;
      }
    });
    for (int c = 0; c < kCount; ++c) {
      sums[c] = team.Combine(sums[c], Plus());
      squares[c] = team.Combine(squares[c], Plus());
    }
    if (!team.leads()) return;
    for (int c = 0; c < kCount; ++c) {
      const double offset = static_cast<double>(sums[c]) / count;
      const double spread = squares[c] - sums[c] * offset;
      double* pair = plan.PairOf(part, run * kCount + c);
      pair[0] = rough[c] + offset;
      pair[1] = spread < 0 ? 0 : spread;
    }
  }

  ChannelLayout runs;
  ScalingPlan plan;
  const Term* x;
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
        PF_RETURN_IF_ERROR(plan.Packs<T>({x})
                               ? SumParts<T, Pack<T>::kSize>(backend)
                               : SumParts<T, 1>(backend));
        PF_RETURN_IF_ERROR(backend.ForEachByTeam(
            layout.EachChannel(), BatchLinesBody{plan, in, batch}));
      } else {
        PF_RETURN_IF_ERROR(
            backend.ForEach(layout.channels, GivenLinesBody{plan, in}));
      }
      return ApplyLines<T>(backend, plan, x, nullptr, y);
    });
  }

  template <typename T, int kCount, typename Backend>
  Status SumParts(const Backend& backend) const {
    const ChannelLayout runs = plan.layout.InRunsOf(kCount);
    return backend.ForEachByTeam(
        runs.EachPart(),
        PartMomentsBody<T, kCount>{runs, plan,
                                   static_cast<const Adjacent<T, kCount>*>(x)});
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
