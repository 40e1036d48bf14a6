// Normalizes the rows of a matrix.
#ifndef PORTAFILTER_OPERATORS_NORMALIZATION_LAYER_NORM_JOB_H_
#define PORTAFILTER_OPERATORS_NORMALIZATION_LAYER_NORM_JOB_H_

#include <cmath>
#include <cstdint>

#include "operators/common/adjacent.h"
#include "operators/common/float_view.h"
#include "operators/common/job.h"
#include "operators/normalization/scaling_jobs.h"

namespace portafilter {

struct RowNorm {
  int64_t rows;
  int64_t width;
  bool centers;  // Otherwise the mean counts as 0.
  double epsilon;
  // Each of these may be absent.
  FloatReader gamma;
  FloatReader beta;
  FloatWriter means;
  FloatWriter deviations;
  FloatWriter inverses;
};

// A row is read three times, and only the first leaves the cache. A thread
// writes only the elements that it reads, so it works in place.
template <typename T, int kCount>
struct RowNormBody {
  using V = Accumulator<T>;

  template <typename Team, typename Term>
  PF_HOST_DEVICE V MeanOf(const Adjacent<T, kCount>* row, const Team& team,
                          const Term& term) const {
    PartSum<T, Team> sum = 0;
    for (int64_t i = team.first(); i < norm.width / kCount; i += team.step()) {
      const Adjacent<T, kCount> run = row[i];
      V own = 0;
      for (int c = 0; c < kCount; ++c) own += term(run.items[c]);
      sum += own;
    }
    return static_cast<V>(team.Combine(sum, Plus()) / norm.width);
  }

  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t row, const Team& team) const {
    const int64_t runs = norm.width / kCount;
    const Adjacent<T, kCount>* in = x + row * runs;
    const V mean =
        norm.centers ? MeanOf(in, team, [](V value) { return value; }) : 0;
    const V variance = MeanOf(
        in, team, [mean](V value) { return (value - mean) * (value - mean); });
    const V deviation = std::sqrt(variance + static_cast<V>(norm.epsilon));
    const V inverse = 1 / deviation;
    if (team.leads()) {
      if (norm.means.data != nullptr) norm.means.Set(row, mean);
      if (norm.deviations.data != nullptr) norm.deviations.Set(row, deviation);
      if (norm.inverses.data != nullptr) norm.inverses.Set(row, inverse);
    }
    for (int64_t i = team.first(); i < runs; i += team.step()) {
      Adjacent<T, kCount> run = in[i];
      for (int c = 0; c < kCount; ++c) {
        V value = (run.items[c] - mean) * inverse;
        if (norm.gamma.data != nullptr)
          value *= norm.gamma.Get<V>(i * kCount + c);
        if (norm.beta.data != nullptr)
          value += norm.beta.Get<V>(i * kCount + c);
        run.items[c] = static_cast<T>(value);
      }
      y[row * runs + i] = run;
    }
  }

  RowNorm norm;
  const Adjacent<T, kCount>* x;
  Adjacent<T, kCount>* y;
};

struct RowNormJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      return HasWholePacks<T>(norm.width, {x, y})
                 ? RunInRuns<T, Pack<T>::kSize>(backend)
                 : RunInRuns<T, 1>(backend);
    });
  }

  template <typename T, int kCount, typename Backend>
  Status RunInRuns(const Backend& backend) const {
    return backend.ForEachByTeam(
        {norm.rows, norm.width / kCount},
        RowNormBody<T, kCount>{norm, static_cast<const Adjacent<T, kCount>*>(x),
                               static_cast<Adjacent<T, kCount>*>(y)});
  }

  DataType type;
  RowNorm norm;
  const void* x;
  void* y;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_NORMALIZATION_LAYER_NORM_JOB_H_
