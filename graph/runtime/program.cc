#include "graph/runtime/program.h"

#include <utility>

namespace portafilter {

Program::Program(Graph optimized)
    : graph(std::move(optimized)),
      stages(1),
      uses(UsesOf(graph)),
      is_transient(graph.num_values()) {
  struct Origin {
    // The last stage that wrote or read it, counted from 1.
    size_t stage = 0;
    // Whether that stage computes its elements, where inference cannot.
    bool is_computed = false;
  };
  std::vector<Origin> origins(graph.num_values());

  for (size_t at = 0; at < graph.nodes().size(); ++at) {
    const Node& node = graph.nodes()[at];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Origin& origin = origins[node.inputs[i]];
      if (node.ReadsSizes(i) && origin.is_computed &&
          origin.stage == stages.size()) {
        stages.push_back({.begin = at});
      }
    }
    for (const ValueId id : node.inputs) {
      if (origins[id].stage == stages.size()) continue;
      origins[id] = {stages.size()};
      stages.back().reads.push_back(id);
      is_transient[id] = false;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId id = node.outputs[i];
      origins[id] = {stages.size(), !node.WritesSizes(i)};
      is_transient[id] = !graph.value(id).IsVisible();
    }
    stages.back().end = at + 1;
  }
}

}  // namespace portafilter
