// Whether weights keep their precision in a float type of a narrow range.
#ifndef PORTAFILTER_GRAPH_PASSES_WEIGHT_RANGE_H_
#define PORTAFILTER_GRAPH_PASSES_WEIGHT_RANGE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/tensor.h"
#include "graph/node.h"

namespace portafilter {

// Says which output channel each weight serves. The weights are viewed as
// [groups, outer, channels of a group, inner].
class WeightChannels {
 public:
  // One channel has them all.
  explicit WeightChannels(const Shape& shape);
  // `axis` holds the channels of one group.
  WeightChannels(const Shape& shape, size_t axis, int64_t groups);

  int64_t count() const { return groups_ * per_group_; }

  // Calls visit(channel, begin, end) for each run of one channel's weights.
  template <typename Visit>
  void ForEachRun(const Visit& visit) const {
    for (int64_t run = 0; run < runs_; ++run) {
      visit(run / (runs_ / groups_) * per_group_ + run % per_group_,
            run * inner_, (run + 1) * inner_);
    }
  }

 private:
  int64_t groups_ = 1;
  int64_t per_group_ = 1;
  int64_t inner_;
  int64_t runs_;
};

// Those of a layer's filter, unless that shape cannot be one.
std::optional<WeightChannels> FilterChannels(const Node& layer,
                                             const Shape& filter);

enum class RangeFit {
  kFits,
  // Some channel would lose more than a rounding in the subnormals. A few tiny
  // weights among larger ones of their channel do not count.
  kUnderflows,
  kOverflows,  // Or is not finite to begin with.
};

// How float `weights` on the CPU fare when they are rounded to `type`, after
// each channel is multiplied by its `scale`, if that is not empty.
RangeFit FitIn(DataType type, const Tensor& weights,
               const WeightChannels& channels,
               std::span<const double> scale = {});

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_WEIGHT_RANGE_H_
