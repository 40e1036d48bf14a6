// Runs a computation, written once, on either device.
#ifndef PORTAFILTER_OPERATORS_COMMON_JOB_H_
#define PORTAFILTER_OPERATORS_COMMON_JOB_H_

#include <algorithm>
#include <cstdint>

#include "core/device.h"
#include "core/host_device.h"
#include "core/status.h"

namespace portafilter {

// A job is a plain struct with a member
//   template <typename Backend> Status Run(const Backend& backend) const;
// that hands PF_HOST_DEVICE functors to the backend's loops. See
// pf_job_library in defs.bzl for how it is built.

// Results that each combine many terms.
struct TeamWork {
  int64_t results = 0;
  int64_t terms = 0;
  // What lies side by side in memory: a result's terms, or else the same term
  // of successive results.
  bool terms_adjacent = true;
};

struct Plus {
  template <typename V>
  PF_HOST_DEVICE V operator()(V a, V b) const {
    return a + b;
  }
};

// NaN wins.
struct Larger {
  template <typename V>
  PF_HOST_DEVICE V operator()(V a, V b) const {
    return a >= b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
  }
};

// Likewise.
struct Smaller {
  template <typename V>
  PF_HOST_DEVICE V operator()(V a, V b) const {
    return a <= b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
  }
};

// A few long sums are cut into parts, so that they occupy a whole GPU.
inline int64_t CountParts(int64_t results, int64_t terms) {
  constexpr int64_t kLeastTermsInPart = 1024;
  constexpr int64_t kEnoughSums = 1 << 16;
  return std::max<int64_t>(
      std::min(terms / kLeastTermsInPart, kEnoughSums / results), 1);
}

// The threads that share one result; on the CPU there is only one. Each takes
// the terms first(), first() + step() and so on.
struct CpuTeam {
  int64_t first() const { return 0; }
  int step() const { return 1; }
  // True in one thread, which writes the result.
  bool leads() const { return true; }
  // Gives each thread the values of all, combined. All must call it.
  template <typename V, typename Operation>
  V Combine(V value, Operation /*operation*/) const {
    return value;
  }
};

struct CpuBackend {
  // Calls body(i) for each i in [0, count), in no order.
  template <typename Body>
  Status ForEach(int64_t count, const Body& body) const {
    for (int64_t i = 0; i < count; ++i) body(i);
    return OkStatus();
  }

  // Calls body(result, team) for each result, in no order.
  template <typename Body>
  Status ForEachByTeam(const TeamWork& work, const Body& body) const {
    for (int64_t i = 0; i < work.results; ++i) body(i, CpuTeam());
    return OkStatus();
  }

  // The threads that share each result.
  static int TeamSize(const TeamWork& /*work*/) { return 1; }
};

// Defined in cuda_backend.h, and instantiated for each job in a .cu file.
template <typename Job>
Status RunOnCuda(const Job& job, Stream stream);

// Runs the job, or queues it on the context's stream.
template <typename Job>
Status RunJob(const Context& context, const Job& job) {
  if (context.device.is_cpu()) return job.Run(CpuBackend());
#ifdef PORTAFILTER_WITH_CUDA
  return RunOnCuda(job, context.stream);
#else
  return Unavailable("this build has no CUDA kernels");
#endif
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_JOB_H_
