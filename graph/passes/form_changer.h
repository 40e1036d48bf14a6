// Moves part of a graph to another form of its tensors: another type or layout.
#ifndef PORTAFILTER_GRAPH_PASSES_FORM_CHANGER_H_
#define PORTAFILTER_GRAPH_PASSES_FORM_CHANGER_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "proto/net.pb.h"

namespace portafilter {

// A pass goes through the nodes in order, and says which of their values are to
// be in the new form. A value is converted only where the other form is needed,
// once, and a constant ahead of time.
class FormChanger {
 public:
  struct Form {
    std::string suffix;  // Ends the names of values in this form.
    OperatorDef to;      // The conversions, without their blobs.
    OperatorDef back;
    std::function<ValueType(ValueType)> type_of;
  };

  // The graph must outlive it.
  FormChanger(Graph& graph, Form form)
      : graph_(graph), form_(std::move(form)) {}

  // Whether a node made one of those inputs in the new form.
  bool ReadsChanged(const Node& node, const std::vector<size_t>& inputs) const;

  // Emits the node as it is.
  Status Keep(const Node& node);
  // Emits it as `def`, with those of its inputs and outputs in the new form.
  // The indexes ascend.
  Status Change(const Node& node, OperatorDef def,
                const std::vector<size_t>& inputs,
                const std::vector<size_t>& outputs);

  // Takes a node that converts from the new form, and puts that off until its
  // result is needed in the old one.
  Status Adopt(const Node& node);

  // The value's counterpart in the new form, if one has been needed.
  std::optional<ValueId> CounterpartOf(ValueId id) const {
    return id < std::ssize(states_) ? states_[id].counterpart : std::nullopt;
  }

  // The emitted nodes become the graph's.
  void Finish() { graph_.SetNodes(std::move(nodes_)); }

 private:
  struct State {
    std::optional<ValueId> counterpart;
    bool made_changed = false;
    bool awaits_restoring = false;  // The old form is yet to be made.
  };

  State& StateOf(ValueId id);
  ValueId AddCounterpart(ValueId id);
  StatusOr<ValueId> Convert(ValueId id);
  Status Restore(ValueId id);

  Graph& graph_;
  Form form_;
  std::vector<State> states_;
  std::vector<Node> nodes_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_FORM_CHANGER_H_
