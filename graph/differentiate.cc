#include "graph/differentiate.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "core/gradient.h"
#include "core/operator_instance.h"
#include "graph/formats/netdef.h"

namespace portafilter {
namespace {

// Walks from the outputs to the inputs.
class BackwardWriter {
 public:
  BackwardWriter(Graph& graph, const std::vector<ValueId>& wanted)
      : graph_(graph), flows_(graph.num_values()) {
    for (const ValueId id : wanted) flows_[id].varies = true;
    for (const Node& node : graph.nodes()) {
      for (const ValueId id : node.inputs) ++flows_[id].uses;
      if (!Varies(node)) continue;
      for (const ValueId id : node.outputs) flows_[id].varies = true;
    }
    for (const ValueId id : graph.outputs()) ++flows_[id].uses;
  }

  ValueId Seed(ValueId output) {
    return flows_[output].parts.emplace_back(
        graph_.AddValue({.name = NameForPart(output)}));
  }

  // Gradient makers speak in blobs, so their operators are imported.
  Status Visit(const Node& node) {
    if (!Varies(node)) return OkStatus();
    std::vector<std::string> incoming;
    for (const ValueId id : node.outputs) {
      PF_ASSIGN_OR_RETURN(const std::optional<ValueId> total, Total(id));
      incoming.push_back(total ? graph_.value(*total).name : "");
    }
    if (std::ranges::all_of(incoming, &std::string::empty)) return OkStatus();
    std::vector<std::string> proposed;
    proposed.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) proposed.push_back(NameForPart(id));

    const auto emitted = std::make_shared<NetDef>();
    PF_ASSIGN_OR_RETURN(
        const std::vector<std::string> outgoing,
        AppendGradient(graph_.registry(), graph_.DefinitionOf(node), incoming,
                       proposed, *emitted));
    OperatorReader reader(graph_);
    PF_ASSIGN_OR_RETURN(std::vector<Node> made, reader.Read(emitted));
    std::ranges::move(made, std::back_inserter(nodes_));
    for (size_t i = 0; i < outgoing.size(); ++i) {
      if (outgoing[i].empty()) continue;
      Flow& flow = flows_[node.inputs[i]];
      flow.parts.push_back(reader.ValueOf(outgoing[i]));
      flow.reader = &node.def();
    }
    return OkStatus();
  }

  // The value's whole gradient, if it has one. All its readers must be done.
  StatusOr<std::optional<ValueId>> Total(ValueId id) {
    Flow& flow = flows_[id];
    if (flow.parts.empty()) return std::nullopt;
    if (flow.parts.size() > 1) {
      OperatorDef def = OperatorOfType("Sum");
      def.set_is_gradient_op(true);
      if (flow.reader != nullptr && flow.reader->has_device_option()) {
        *def.mutable_device_option() = flow.reader->device_option();
      }
      const ValueId total = graph_.AddValue(
          {.name = graph_.NewName(graph_.value(id).name + "_grad")});
      PF_ASSIGN_OR_RETURN(Node sum,
                          graph_.MakeNode(std::move(def), flow.parts, {total}));
      nodes_.push_back(std::move(sum));
      flow.parts = {total};
    }
    return flow.parts[0];
  }

  std::vector<Node> TakeNodes() { return std::move(nodes_); }

 private:
  // The gradients that flow back into one value.
  struct Flow {
    bool varies = false;  // Whether it depends on a wanted value.
    int uses = 0;
    std::vector<ValueId> parts;
    const OperatorDef* reader = nullptr;
  };

  bool Varies(const Node& node) const {
    return std::ranges::any_of(node.inputs,
                               [&](ValueId id) { return flows_[id].varies; });
  }

  std::string NameForPart(ValueId id) {
    return graph_.NewName(graph_.value(id).name +
                          (flows_[id].uses > 1 ? "_grad_part" : "_grad"));
  }

  Graph& graph_;
  std::vector<Flow> flows_;
  std::vector<Node> nodes_;
};

}  // namespace

Status Unpin(Graph& graph) {
  for (const Node& node : graph.nodes()) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.Accumulates(i)) continue;
      return Unsupported(
          DescribeOperator(node.def()), ": it accumulates into '",
          graph.value(node.outputs[i]).blob(), "', so it has no gradient");
    }
  }
  for (ValueId id = 0; id < graph.num_values(); ++id) {
    graph.value(id).pinned_to.reset();
  }
  return OkStatus();
}

StatusOr<Derivative> Differentiate(Graph& graph,
                                   const std::vector<ValueId>& wanted) {
  Derivative result;
  BackwardWriter writer(graph, wanted);
  for (const ValueId id : graph.outputs()) {
    result.seeds.push_back(writer.Seed(id));
  }
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend();
       ++node) {
    PF_RETURN_IF_ERROR(writer.Visit(*node));
  }
  for (const ValueId id : wanted) {
    PF_ASSIGN_OR_RETURN(const std::optional<ValueId> total, writer.Total(id));
    if (total) result.gradients[id] = *total;
  }
  result.nodes = writer.TakeNodes();
  return result;
}

}  // namespace portafilter
