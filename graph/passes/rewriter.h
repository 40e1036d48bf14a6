// Goes through a graph's nodes in order, and lets a pass replace each.
#ifndef PORTAFILTER_GRAPH_PASSES_REWRITER_H_
#define PORTAFILTER_GRAPH_PASSES_REWRITER_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "proto/net.pb.h"

namespace portafilter {

// A pass replaces only the last node of a pattern. The others are dropped if
// nothing reads their results any more.
class Rewriter {
 public:
  // The graph must outlive it.
  explicit Rewriter(Graph& graph) : graph_(graph) {}

  // `visit` gets each node and its index. The node is kept, unless the visit
  // writes or aliases its first output. The graph changes only at the end.
  Status Run(const std::function<Status(const Node&, size_t)>& visit);

  // The earlier node that makes the value, if a later one could do its work: it
  // is pure, and its inputs cannot have been overwritten. Otherwise null.
  const Node* WriterOf(ValueId id) const;

  Status Emit(OperatorDef def, std::vector<ValueId> inputs,
              std::vector<ValueId> outputs);
  // Likewise, for a new value, which it returns.
  StatusOr<ValueId> Compute(OperatorDef def, std::vector<ValueId> inputs);
  // Has later nodes read `source` in place of `result`, or else copies it.
  Status Alias(ValueId result, ValueId source);

 private:
  void Add(Node node);
  void Finish();

  Graph& graph_;
  std::deque<Node> nodes_;
  std::unordered_map<ValueId, const Node*> writers_;
  std::unordered_map<ValueId, ValueId> aliases_;
};

bool ReadsPinned(const Graph& graph, const Node& node);

// The operator `type`, with the node's name and device option.
OperatorDef InPlaceOf(const Node& node, const std::string& type);

// The FusedConv or FusedConvTranspose that does the same with its inputs.
OperatorDef AsFusedConv(const Node& conv);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_REWRITER_H_
