// UpdateRunningStatistics.
#ifndef PORTAFILTER_OPERATORS_FUSED_NORM_RUNNING_JOB_H_
#define PORTAFILTER_OPERATORS_FUSED_NORM_RUNNING_JOB_H_

#include <cstdint>

#include "operators/common/float_view.h"
#include "operators/fused_norm/layout.h"

namespace portafilter {

struct RunningStatisticsJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(channels, *this);
  }

  PF_HOST_DEVICE void operator()(int64_t channel) const {
    const int64_t row = channel * PlaneStatistics<float>::kValues;
    const double share = 1 - momentum;
    new_mean.Set(channel,
                 momentum * mean.Get(channel) + share * statistics.Get(row));
    new_variance.Set(channel, momentum * variance.Get(channel) +
                                  share * unbiasing * statistics.Get(row + 1));
  }

  int64_t channels;
  double momentum;
  double unbiasing;
  FloatReader mean;
  FloatReader variance;
  FloatReader statistics;
  FloatWriter new_mean;
  FloatWriter new_variance;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FUSED_NORM_RUNNING_JOB_H_
