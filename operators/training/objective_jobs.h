// The smaller losses, and accuracy. They compute in float64.
#ifndef PORTAFILTER_OPERATORS_TRAINING_OBJECTIVE_JOBS_H_
#define PORTAFILTER_OPERATORS_TRAINING_OBJECTIVE_JOBS_H_

#include <cmath>
#include <cstdint>

#include "operators/common/float_view.h"
#include "operators/common/job.h"

namespace portafilter {

// Rows of chances, each with a label that has been checked.
struct LabelledRows {
  // Caffe2's floor, which keeps the logarithm finite.
  PF_HOST_DEVICE double ChanceOfLabel(int64_t row) const {
    return Larger()(chances.Get(row * classes + labels[row]), 1e-20);
  }

  int64_t rows;
  int64_t classes;
  FloatReader chances;
  const int32_t* labels;
};

struct CrossEntropyJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(x.rows, *this);
  }

  PF_HOST_DEVICE void operator()(int64_t row) const {
    y.Set(row, -std::log(x.ChanceOfLabel(row)));
  }

  LabelledRows x;
  FloatWriter y;
};

struct CrossEntropyGradientJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(x.rows * x.classes, *this);
  }

  PF_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t row = i / x.classes;
    dx.Set(i, i % x.classes == x.labels[row]
                  ? -dy.Get(row) / x.ChanceOfLabel(row)
                  : 0.0);
  }

  LabelledRows x;
  FloatReader dy;
  FloatWriter dx;
};

// Writes 1 for each row whose label is among the `top_k`, and else 0. Of equal
// chances the earlier class ranks higher, and a label at NaN is wrong.
struct HitsJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEachByTeam({x.rows, x.classes}, *this);
  }

  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t row, const Team& team) const {
    const int64_t label = x.labels[row];
    const double own = x.chances.Get(row * x.classes + label);
    double ahead = 0;
    for (int64_t i = team.first(); i < x.classes; i += team.step()) {
      const double other = x.chances.Get(row * x.classes + i);
      if (other > own || (other == own && i < label)) ++ahead;
    }
    ahead = team.Combine(ahead, Plus());
    if (team.leads())
      hits.Set(row, ahead < top_k && !std::isnan(own) ? 1.0 : 0.0);
  }

  LabelledRows x;
  double top_k;
  FloatWriter hits;
};

// It is 0 if there are no elements.
struct MeanJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEachByTeam({1, size}, *this);
  }

  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t /*result*/, const Team& team) const {
    double sum = 0;
    for (int64_t i = team.first(); i < size; i += team.step()) sum += x.Get(i);
    sum = team.Combine(sum, Plus());
    if (team.leads())
      mean.Set(0, size == 0 ? 0 : sum / static_cast<double>(size));
  }

  int64_t size;
  FloatReader x;
  FloatWriter mean;
};

struct MeanGradientJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(size, *this);
  }

  PF_HOST_DEVICE void operator()(int64_t i) const {
    dx.Set(i, dmean.Get(0) / static_cast<double>(size));
  }

  int64_t size;
  FloatReader dmean;
  FloatWriter dx;
};

struct RowPairs {
  PF_HOST_DEVICE double Difference(int64_t i) const {
    return x.Get(i) - y.Get(i);
  }

  int64_t rows;
  int64_t width;
  FloatReader x;
  FloatReader y;
};

struct DistanceJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEachByTeam({pairs.rows, pairs.width}, *this);
  }

  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t row, const Team& team) const {
    double sum = 0;
    for (int64_t i = team.first(); i < pairs.width; i += team.step()) {
      const double difference = pairs.Difference(row * pairs.width + i);
      sum += difference * difference;
    }
    sum = team.Combine(sum, Plus());
    if (team.leads()) distance.Set(row, sum / 2);
  }

  RowPairs pairs;
  FloatWriter distance;
};

struct DistanceGradientJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(pairs.rows * pairs.width, *this);
  }

  PF_HOST_DEVICE void operator()(int64_t i) const {
    const double slope = pairs.Difference(i) * ddistance.Get(i / pairs.width);
    dx.Set(i, slope);
    dy.Set(i, -slope);
  }

  RowPairs pairs;
  FloatReader ddistance;
  FloatWriter dx;
  FloatWriter dy;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_TRAINING_OBJECTIVE_JOBS_H_
