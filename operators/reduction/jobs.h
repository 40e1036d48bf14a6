// Combines the elements along some axes, in float64 or int64.
#ifndef PORTAFILTER_OPERATORS_REDUCTION_JOBS_H_
#define PORTAFILTER_OPERATORS_REDUCTION_JOBS_H_

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "operators/common/indexing.h"
#include "operators/common/job.h"
#include "operators/common/number_view.h"

namespace portafilter {

struct Reduction {
  enum Kind { kSum, kMean, kL1, kL2, kSumSquare, kProduct, kMax, kMin };

  template <typename V>
  PF_HOST_DEVICE V Start() const {
    if (kind < kMax) return kind == kProduct ? 1 : 0;
    if constexpr (std::is_integral_v<V>) {
      return kind == kMax ? least_integer : most_integer;
    } else {
      return kind == kMax ? -INFINITY : INFINITY;
    }
  }

  template <typename V>
  PF_HOST_DEVICE V Term(V x) const {
    if (kind == kL2 || kind == kSumSquare)
      return static_cast<V>(Wrapping(x) * Wrapping(x));
    return kind == kL1 && x < 0 ? static_cast<V>(-Wrapping(x)) : x;
  }

  template <typename V>
  PF_HOST_DEVICE V operator()(V a, V b) const {
    if (kind >= kMax) return kind == kMax ? Larger()(a, b) : Smaller()(a, b);
    return static_cast<V>(kind == kProduct ? Wrapping(a) * Wrapping(b)
                                           : Wrapping(a) + Wrapping(b));
  }

  template <typename V>
  PF_HOST_DEVICE void Finish(V total, int64_t terms, const NumberWriter& output,
                             int64_t at) const {
    if (kind == kMean)
      return output.Set(at, static_cast<double>(total) / terms);
    if (kind == kL2)
      return output.Set(at, std::sqrt(static_cast<double>(total)));
    output.Set(at, total);
  }

  Kind kind;
  // The range of the tensor's type.
  int64_t least_integer;
  int64_t most_integer;
};

struct ReducePlan {
  Reduction reduction;
  StridedIndex kept;
  StridedIndex reduced;
  int64_t parts;
  NumberReader input;
  void* partial;  // With several parts, 8 bytes for each part of each result.
  NumberWriter output;
};

template <typename V>
struct ReducePartBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t index, const Team& team) const {
    const Reduction& reduction = plan.reduction;
    int64_t part = index;
    const int64_t base = plan.kept.Offset(results.Peel(part));
    const int64_t terms = plan.reduced.count();
    const int64_t begin = part * part_terms;
    const int64_t end = begin + part_terms < terms ? begin + part_terms : terms;
    V total = reduction.Start<V>();
    for (int64_t i = begin + team.first(); i < end; i += team.step()) {
      total = reduction(
          total,
          reduction.Term(plan.input.Get<V>(base + plan.reduced.Offset(i))));
    }
    total = team.Combine(total, reduction);
    if (!team.leads()) return;
    if (plan.parts == 1)
      return reduction.Finish(total, terms, plan.output, index);
    static_cast<V*>(plan.partial)[index] = total;
  }

  ReducePlan plan;
  WideDivisor results;
  int64_t part_terms;
};

template <typename V>
struct ReducePartsBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t result, const Team& team) const {
    const Reduction& reduction = plan.reduction;
    V total = reduction.Start<V>();
    for (int64_t i = team.first(); i < plan.parts; i += team.step()) {
      total = reduction(
          total, static_cast<V*>(plan.partial)[i * plan.kept.count() + result]);
    }
    total = team.Combine(total, reduction);
    if (team.leads())
      reduction.Finish(total, plan.reduced.count(), plan.output, result);
  }

  ReducePlan plan;
};

struct ReduceJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return plan.input.holds_floats() ? RunIn<double>(backend)
                                     : RunIn<int64_t>(backend);
  }

  template <typename V, typename Backend>
  Status RunIn(const Backend& backend) const {
    const int64_t results = plan.kept.count();
    const int64_t part_terms = CeilDiv(plan.reduced.count(), plan.parts);
    PF_RETURN_IF_ERROR(backend.ForEachByTeam(
        {results * plan.parts, part_terms, plan.reduced.starts_dense()},
        ReducePartBody<V>{plan, WideDivisor(results), part_terms}));
    if (plan.parts == 1) return OkStatus();
    return backend.ForEachByTeam({results, plan.parts, false},
                                 ReducePartsBody<V>{plan});
  }

  ReducePlan plan;
};

// Finds where each result's extreme lies. The plan has one part.
template <typename V>
struct ArgBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t result, const Team& team) const {
    const int64_t base = plan.kept.Offset(result);
    const int64_t terms = plan.reduced.count();
    V best = plan.reduction.Start<V>();
    for (int64_t i = team.first(); i < terms; i += team.step()) {
      best = plan.reduction(best,
                            plan.input.Get<V>(base + plan.reduced.Offset(i)));
    }
    best = team.Combine(best, plan.reduction);
    const Reduction tie = {takes_last ? Reduction::kMax : Reduction::kMin, 0,
                           terms};
    auto found = tie.Start<int64_t>();
    for (int64_t i = team.first(); i < terms; i += team.step()) {
      const V value = plan.input.Get<V>(base + plan.reduced.Offset(i));
      if (value == best || std::isnan(static_cast<double>(value)))
        found = tie(found, i);
    }
    found = team.Combine(found, tie);
    if (team.leads()) plan.output.Set(result, found);
  }

  ReducePlan plan;
  bool takes_last;
};

struct ArgJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    const TeamWork work = {plan.kept.count(), plan.reduced.count(),
                           plan.reduced.starts_dense()};
    return plan.input.holds_floats()
               ? backend.ForEachByTeam(work, ArgBody<double>{plan, takes_last})
               : backend.ForEachByTeam(work,
                                       ArgBody<int64_t>{plan, takes_last});
  }

  ReducePlan plan;
  bool takes_last;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_REDUCTION_JOBS_H_
