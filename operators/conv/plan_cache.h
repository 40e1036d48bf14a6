// The plans of one thread. cuDNN's plans may not be shared between threads.
#ifndef PORTAFILTER_OPERATORS_CONV_PLAN_CACHE_H_
#define PORTAFILTER_OPERATORS_CONV_PLAN_CACHE_H_

#include <cstddef>
#include <list>
#include <memory>
#include <unordered_map>
#include <utility>

#include "operators/conv/policy.h"
#include "operators/conv/problem.h"

namespace portafilter {

struct Selection;

// All that a plan depends on.
struct PlanKey {
  bool operator==(const PlanKey&) const = default;

  ConvProblem problem;
  ConvPolicy policy;
  int device = 0;
  int cudnn_state = 0;
  bool in_capture = false;
};

// Drops the least recently used plan when it is full.
class PlanCache {
 public:
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  // Null if it is not there.
  std::shared_ptr<const Selection> Find(const PlanKey& key);

  void Insert(const PlanKey& key, std::shared_ptr<const Selection> selection);

 private:
  struct Hash {
    size_t operator()(const PlanKey& key) const;
  };
  using Entries =
      std::list<std::pair<PlanKey, std::shared_ptr<const Selection>>>;

  size_t capacity_;
  Entries entries_;  // Most recent first.
  std::unordered_map<PlanKey, Entries::iterator, Hash> index_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_PLAN_CACHE_H_
