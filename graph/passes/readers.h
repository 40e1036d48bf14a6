// Which nodes read each value, when a pass starts.
#ifndef PORTAFILTER_GRAPH_PASSES_READERS_H_
#define PORTAFILTER_GRAPH_PASSES_READERS_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace portafilter {

class Readers {
 public:
  // The graph must outlive it, and keep its nodes meanwhile.
  explicit Readers(const Graph& graph)
      : graph_(graph), reads_(graph.num_values()) {
    for (size_t i = 0; i < graph.nodes().size(); ++i) {
      for (const ValueId id : graph.nodes()[i].inputs) {
        reads_[id] = {reads_[id].count + 1, i};
      }
    }
  }

  // The index of the node that could take over the making of the value: it
  // alone reads it, once, and has one output, which is not pinned.
  std::optional<size_t> Sole(ValueId id) const {
    const auto [count, last] = reads_[id];
    if (count != 1 || graph_.value(id).IsVisible()) return std::nullopt;
    const std::vector<ValueId>& outputs = graph_.nodes()[last].outputs;
    if (outputs.size() != 1 || graph_.value(outputs[0]).IsPinned()) {
      return std::nullopt;
    }
    return last;
  }

 private:
  struct Reads {
    size_t count = 0;
    size_t last = 0;
  };

  const Graph& graph_;
  std::vector<Reads> reads_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_READERS_H_
