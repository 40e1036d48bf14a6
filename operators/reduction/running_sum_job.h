// Running sums along one axis. A thread takes one line.
#ifndef PORTAFILTER_OPERATORS_REDUCTION_RUNNING_SUM_JOB_H_
#define PORTAFILTER_OPERATORS_REDUCTION_RUNNING_SUM_JOB_H_

#include <cstdint>

#include "operators/common/job.h"
#include "operators/common/number_view.h"

namespace portafilter {

struct RunningSumJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(lines, *this);
  }

  PF_HOST_DEVICE void operator()(int64_t line) const {
    const int64_t start = line / spacing * spacing * length + line % spacing;
    x.holds_floats() ? SumFrom<double>(start) : SumFrom<int64_t>(start);
  }

  template <typename V>
  PF_HOST_DEVICE void SumFrom(int64_t start) const {
    V sum = 0;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t at = start + (reverse ? length - 1 - i : i) * spacing;
      const auto next = static_cast<V>(Wrapping(sum) + Wrapping(x.Get<V>(at)));
      y.Set(at, exclusive ? sum : next);
      sum = next;
    }
  }

  int64_t lines;
  int64_t length;
  int64_t spacing;  // Of a line's elements.
  bool exclusive;
  bool reverse;
  NumberReader x;
  NumberWriter y;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_REDUCTION_RUNNING_SUM_JOB_H_
