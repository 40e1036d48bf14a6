// Normalizes groups of each sample's channels.
#ifndef PORTAFILTER_OPERATORS_NORMALIZATION_GROUP_NORM_JOBS_H_
#define PORTAFILTER_OPERATORS_NORMALIZATION_GROUP_NORM_JOBS_H_

#include <cmath>
#include <cstdint>

#include "operators/common/adjacent.h"
#include "operators/common/float_view.h"
#include "operators/common/indexing.h"
#include "operators/common/job.h"
#include "operators/normalization/scaling_jobs.h"

namespace portafilter {

struct SampleLayout {
  // Short sums keep their digits, and occupy a whole GPU.
  PF_HOST_DEVICE int64_t part_terms() const { return is_nhwc ? 256 : 4096; }
  PF_HOST_DEVICE int64_t parts() const {
    return CeilDiv(positions, part_terms());
  }

  PF_HOST_DEVICE int64_t Offset(int64_t sample, int64_t channel,
                                int64_t position) const {
    return is_nhwc ? (sample * positions + position) * channels + channel
                   : (sample * channels + channel) * positions + position;
  }

  // The same tensor with each `count` adjacent channels as one element.
  SampleLayout InRunsOf(int count) const {
    return {is_nhwc, samples, channels / count, positions};
  }

  bool is_nhwc;
  int64_t samples;
  int64_t channels;
  int64_t positions;
};

// Writes [samples, parts, channels, 2]: the sums of the values and of their
// squares. They are taken about the part's first value, so that data far from
// zero keeps its digits.
template <typename T, int kCount>
struct SamplePartSumsBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t index, const Team& team) const {
    using Sum = PartSum<T, Team>;
    int64_t sample = index;
    const int64_t run = by_runs.Peel(sample);
    const int64_t begin = by_parts.Peel(sample) * runs.part_terms();
    const int64_t left = runs.positions - begin;
    const int64_t count = left < runs.part_terms() ? left : runs.part_terms();
    const Adjacent<T, kCount> first = x[runs.Offset(sample, run, begin)];
    Sum sums[kCount] = {};
    Sum squares[kCount] = {};
    for (int64_t i = team.first(); i < count; i += team.step()) {
      const Adjacent<T, kCount> term = x[runs.Offset(sample, run, begin + i)];
      for (int c = 0; c < kCount; ++c) {
        const Sum distance = static_cast<Sum>(term.items[c]) - first.items[c];
        sums[c] += distance;
        squares[c] += distance * distance;
      }
    }
    for (int c = 0; c < kCount; ++c) {
      const double sum = team.Combine(sums[c], Plus());
      const double square = team.Combine(squares[c], Plus());
      const double center = first.items[c];
      if (!team.leads()) continue;
      double* pair = pairs + 2 * (index * kCount + c);
      pair[0] = sum + center * count;
      pair[1] = square + center * (2 * sum + center * count);
    }
  }

  SampleLayout runs;
  WideDivisor by_runs;
  WideDivisor by_parts;
  const Adjacent<T, kCount>* x;
  double* pairs;
};

// What follows from each group's sums. Any output may be absent.
struct GroupMomentsBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t index, const Team& team) const {
    int64_t sample = index;
    const int64_t group = groups.Peel(sample);
    const int64_t first = group * members.value();
    double sum = 0;
    double square = 0;
    for (int64_t i = team.first(); i < parts * members.value();
         i += team.step()) {
      int64_t part = i;
      const int64_t channel = first + members.Peel(part);
      const int64_t at =
          2 * ((sample * parts + part) * layout.channels + channel);
      sum += pairs.Get(at);
      square += pairs.Get(at + 1);
    }
    const auto count = static_cast<double>(layout.positions * members.value());
    const double mean = team.Combine(sum, Plus()) / count;
    const double variance = team.Combine(square, Plus()) / count - mean * mean;
    const double inverse =
        1 / std::sqrt((variance < 0 ? 0 : variance) + epsilon);
    if (team.leads() && means.data != nullptr) means.Set(index, mean);
    if (team.leads() && inverses.data != nullptr) inverses.Set(index, inverse);
    for (int64_t i = team.first(); i < members.value(); i += team.step()) {
      const int64_t parameter = has_group_parameters ? group : first + i;
      const double gain = gamma.GetOr(parameter, 1) * inverse;
      const double shift = beta.GetOr(parameter, 0);
      const int64_t plane = sample * layout.channels + first + i;
      if (lines.lines.data != nullptr)
        lines.SetLine(plane, {mean, gain, shift, 0});
      if (scales.data == nullptr) continue;
      scales.Set(plane, gain);
      shifts.Set(plane, shift - mean * gain);
    }
  }

  SampleLayout layout;
  WideDivisor groups;
  WideDivisor members;
  int64_t parts;
  FloatReader pairs;
  FloatReader gamma;
  FloatReader beta;
  bool has_group_parameters;
  double epsilon;
  FloatWriter means;
  FloatWriter inverses;  // Of the deviations.
  // These are for each sample and channel.
  ScalingPlan lines;
  FloatWriter scales;
  FloatWriter shifts;
};

// Channels last. A thread keeps its lines for several positions.
template <typename T, int kCount>
struct SampleLinesBody {
  static constexpr int kPositions = 4;

  PF_HOST_DEVICE void operator()(int64_t sample) const {
    const int64_t run = by_runs.Peel(sample);
    const int64_t first = by_chunks.Peel(sample) * kPositions;
    Adjacent<T, kCount> values[kPositions] = {};
    for (int p = 0; p < kPositions; ++p) {
      if (first + p < runs.positions)
        values[p] = x[runs.Offset(sample, run, first + p)];
    }
    for (int c = 0; c < kCount; ++c) {
      const auto line = lines[(sample * runs.channels + run) * kCount + c];
      for (int p = 0; p < kPositions; ++p) {
        values[p].items[c] = static_cast<T>(line.At(values[p].items[c]));
      }
    }
    for (int p = 0; p < kPositions; ++p) {
      if (first + p < runs.positions)
        y[runs.Offset(sample, run, first + p)] = values[p];
    }
  }

  SampleLayout runs;
  WideDivisor by_runs;
  WideDivisor by_chunks;
  const Line<Accumulator<T>>* lines;
  const Adjacent<T, kCount>* x;
  Adjacent<T, kCount>* y;
};

// X is not empty.
struct GroupNormJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    const SampleLayout& layout = moments.layout;
    return DispatchFloat(type, [&]<typename T>(T) {
      return layout.is_nhwc && HasWholePacks<T>(layout.channels, {x, y})
                 ? RunInRuns<T, Pack<T>::kSize>(backend)
                 : RunInRuns<T, 1>(backend);
    });
  }

  template <typename T, int kCount, typename Backend>
  Status RunInRuns(const Backend& backend) const {
    const SampleLayout runs = moments.layout.InRunsOf(kCount);
    const WideDivisor by_runs(runs.channels);
    const auto* in = static_cast<const Adjacent<T, kCount>*>(x);
    if (own_pairs != nullptr) {
      PF_RETURN_IF_ERROR(backend.ForEachByTeam(
          {runs.samples * runs.parts() * runs.channels,
           std::min(runs.positions, runs.part_terms()), !runs.is_nhwc},
          SamplePartSumsBody<T, kCount>{
              runs, by_runs, WideDivisor(runs.parts()), in, own_pairs}));
    }
    PF_RETURN_IF_ERROR(
        backend.ForEachByTeam({runs.samples * moments.groups.value(),
                               moments.parts * moments.members.value()},
                              moments));
    if (y == nullptr) return OkStatus();
    if (!runs.is_nhwc)
      return ApplyLines<T>(backend, moments.lines, x, nullptr, y);
    using Body = SampleLinesBody<T, kCount>;
    const int64_t chunks = CeilDiv(runs.positions, Body::kPositions);
    return backend.ForEach(
        runs.samples * chunks * runs.channels,
        Body{runs, by_runs, WideDivisor(chunks),
             static_cast<const Line<Accumulator<T>>*>(moments.lines.lines.data),
             in, static_cast<Adjacent<T, kCount>*>(y)});
  }

  DataType type;
  GroupMomentsBody moments;
  const void* x;
  double* own_pairs;  // Null if the sums are given.
  void* y;            // Optional.
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_NORMALIZATION_GROUP_NORM_JOBS_H_
