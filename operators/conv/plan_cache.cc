#include "operators/conv/plan_cache.h"

namespace portafilter {

// Only spreads the keys out: equality decides a hit.
size_t PlanCache::Hash::operator()(const PlanKey& key) const {
  const ConvGeometry& g = key.problem.geometry;
  size_t hash = static_cast<size_t>(key.problem.writes);
  for (const int64_t value :
       {g.batch, g.channels, g.filters, g.groups, g.taps(), g.depth().in,
        g.height().in, g.width().in}) {
    hash = hash * 1000003 + static_cast<size_t>(value);
  }
  return hash;
}

std::shared_ptr<const Selection> PlanCache::Find(const PlanKey& key) {
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

void PlanCache::Insert(const PlanKey& key,
                       std::shared_ptr<const Selection> selection) {
  if (const auto old = index_.find(key); old != index_.end()) {
    entries_.erase(old->second);
  }
  entries_.emplace_front(key, std::move(selection));
  index_[key] = entries_.begin();
  if (entries_.size() > capacity_) {
    index_.erase(entries_.back().first);
    entries_.pop_back();
  }
}

}  // namespace portafilter
