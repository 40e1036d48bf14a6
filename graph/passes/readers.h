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
        reads_[id].push_back(i);
      }
    }
  }

  // Their indexes, in order, once for each read.
  const std::vector<size_t>& All(ValueId id) const { return reads_[id]; }

  // The index of the node that could take over the making of the value: it
  // alone reads it, once, and has one output, which is not pinned.
  std::optional<size_t> Sole(ValueId id) const {
    if (reads_[id].size() != 1 || graph_.value(id).IsVisible())
      return std::nullopt;
    const size_t last = reads_[id][0];
    const std::vector<ValueId>& outputs = graph_.nodes()[last].outputs;
    if (outputs.size() != 1 || graph_.value(outputs[0]).IsPinned()) {
      return std::nullopt;
    }
    return last;
  }

 private:
  const Graph& graph_;
  std::vector<std::vector<size_t>> reads_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_READERS_H_
