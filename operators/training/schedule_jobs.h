// The count of steps stays on the device, so that a CUDA graph can replay
// these.
#ifndef PORTAFILTER_OPERATORS_TRAINING_SCHEDULE_JOBS_H_
#define PORTAFILTER_OPERATORS_TRAINING_SCHEDULE_JOBS_H_

#include <cmath>
#include <cstdint>

#include "operators/common/job.h"

namespace portafilter {

struct CountJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(1, *this);
  }

  PF_HOST_DEVICE void operator()(int64_t /*only*/) const {
    *next = *count == INT64_MAX ? *count : *count + 1;
  }

  const int64_t* count;
  int64_t* next;
};

struct LearningRateJob {
  enum Policy {
    kFixed,
    kStep,
    kExp,
    kInv,
    kPoly,
    kLinearWarmup,
    kConstantWarmup
  };

  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(1, *this);
  }

  PF_HOST_DEVICE void operator()(int64_t /*only*/) const {
    *rate = static_cast<float>(base * Factor(static_cast<double>(*count)));
  }

  PF_HOST_DEVICE double Factor(double step) const {
    switch (policy) {
      case kStep:
        return std::pow(gamma, std::floor(step / length));
      case kExp:
        return std::pow(gamma, step);
      case kInv:
        return std::pow(1 + gamma * step, -power);
      case kPoly:
        return step < length ? std::pow(1 - step / length, power) : 0;
      case kLinearWarmup:
        return step < length ? first + (1 - first) * step / length : 1;
      case kConstantWarmup:
        return step < length ? first : 1;
      default:
        return 1;
    }
  }

  Policy policy;
  double base;
  double gamma;
  double power;
  double length;  // In steps.
  double first;   // The factor at the start of a warm-up.
  const int64_t* count;
  float* rate;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_TRAINING_SCHEDULE_JOBS_H_
