// An optimized graph, cut into the stages in which it can be planned.
#ifndef PORTAFILTER_GRAPH_RUNTIME_PROGRAM_H_
#define PORTAFILTER_GRAPH_RUNTIME_PROGRAM_H_

#include <cstddef>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "graph/inference.h"

namespace portafilter {

// A run of nodes whose shapes all follow from what is known when it starts. A
// graph is one stage, unless it computes sizes as data.
struct Stage {
  size_t begin = 0;
  size_t end = 0;
  // What its nodes read and do not write.
  std::vector<ValueId> reads;
};

// Immutable once made, so any thread may read it.
struct Program {
  explicit Program(Graph optimized);

  std::span<const Node> NodesOf(const Stage& stage) const {
    return std::span(graph.nodes())
        .subspan(stage.begin, stage.end - stage.begin);
  }

  Graph graph;
  std::vector<Stage> stages;
  // For each value.
  std::vector<Uses> uses;
  // Whether only the stage that writes it needs it.
  std::vector<bool> is_transient;
};

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_RUNTIME_PROGRAM_H_
