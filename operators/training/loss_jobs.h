// The cross-entropy of a softmax over the rows of a matrix.
#ifndef PORTAFILTER_OPERATORS_TRAINING_LOSS_JOBS_H_
#define PORTAFILTER_OPERATORS_TRAINING_LOSS_JOBS_H_

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/data_type.h"
#include "operators/common/float_view.h"
#include "operators/common/indexing.h"
#include "operators/common/job.h"
#include "operators/common/long_sum.h"

namespace portafilter {

// Labels are only compared with columns, and never used as indexes.
struct LossBatch {
  // `scale` over the total weight, or 0 if there is none.
  template <typename Team>
  PF_HOST_DEVICE double MeanFactor(const Team& team) const {
    double total = 0;
    for (int64_t row = team.first(); row < rows; row += team.step()) {
      total += weights.GetOr(row, 1);
    }
    total = team.Combine(total, Plus());
    return total == 0 ? 0 : scale / total;
  }

  int64_t rows = 0;
  int64_t classes = 0;
  const int32_t* labels = nullptr;
  FloatReader weights;
  double scale = 1;
  double* scratch = nullptr;  // A value for each row, and at least one.
};

// Writes a row's softmax, and its cross-entropy to the scratch. That comes from
// the logits, since a probability may underflow.
template <typename T>
struct RowLossBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t row, const Team& team) const {
    using V = Accumulator<T>;
    const T* x = logits + row * batch.classes;
    V peak = -std::numeric_limits<V>::infinity();
    for (int64_t i = team.first(); i < batch.classes; i += team.step()) {
      peak = Larger()(peak, static_cast<V>(x[i]));
    }
    peak = team.Combine(peak, Larger());
    V total = SumTerms<T>(team.first(), batch.classes, team.step(),
                          [&](int64_t i) { return std::exp(x[i] - peak); });
    total = team.Combine(total, Plus());
    for (int64_t i = team.first(); i < batch.classes; i += team.step()) {
      const V gap = peak - x[i];
      softmax[row * batch.classes + i] = static_cast<T>(std::exp(-gap) / total);
      if (i == batch.labels[row]) batch.scratch[row] = gap + std::log(total);
    }
  }

  LossBatch batch;
  const T* logits;
  T* softmax;
};

struct MeanLossBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t /*result*/, const Team& team) const {
    double sum = 0;
    for (int64_t row = team.first(); row < batch.rows; row += team.step()) {
      const double weight = batch.weights.GetOr(row, 1);
      if (weight != 0) sum += weight * batch.scratch[row];
    }
    sum = team.Combine(sum, Plus());
    const double factor = batch.MeanFactor(team);
    if (team.leads()) loss.Set(0, sum * factor);
  }

  LossBatch batch;
  FloatWriter loss;
};

struct LossJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    const auto each_row = [&]<typename T>(T) {
      return backend.ForEachByTeam(
          {batch.rows, batch.classes},
          RowLossBody<T>{batch, static_cast<const T*>(logits),
                         static_cast<T*>(softmax)});
    };
    PF_RETURN_IF_ERROR(DispatchFloat(type, each_row));
    return backend.ForEachByTeam({1, batch.rows}, MeanLossBody{batch, loss});
  }

  DataType type;
  LossBatch batch;
  const void* logits;
  void* softmax;
  FloatWriter loss;
};

// Writes the factor that all rows share to the scratch.
struct LossFactorBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t /*result*/, const Team& team) const {
    const double factor = batch.MeanFactor(team);
    if (team.leads()) batch.scratch[0] = factor * dloss.Get(0);
  }

  LossBatch batch;
  FloatReader dloss;
};

template <typename T>
struct LossGradientBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    using V = Accumulator<T>;
    int64_t row = i;
    const int64_t column = classes.Peel(row);
    const V target = column == batch.labels[row] ? 1 : 0;
    const auto factor =
        static_cast<V>(batch.scratch[0] * batch.weights.GetOr(row, 1));
    dlogits[i] =
        static_cast<T>(factor == 0 ? 0 : (softmax[i] - target) * factor);
  }

  LossBatch batch;
  WideDivisor classes;
  const T* softmax;
  T* dlogits;
};

struct LossGradientJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    PF_RETURN_IF_ERROR(
        backend.ForEachByTeam({1, batch.rows}, LossFactorBody{batch, dloss}));
    return DispatchFloat(type, [&]<typename T>(T) {
      return backend.ForEach(
          batch.rows * batch.classes,
          LossGradientBody<T>{batch, WideDivisor(batch.classes),
                              static_cast<const T*>(softmax),
                              static_cast<T*>(dlogits)});
    });
  }

  DataType type;
  LossBatch batch;
  const void* softmax;
  FloatReader dloss;
  void* dlogits;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_TRAINING_LOSS_JOBS_H_
