#include "graph/gradient_net.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/argument_editor.h"
#include "graph/differentiate.h"
#include "graph/formats/netdef.h"

namespace portafilter {
namespace {

Status Absent(const char* complaint, const std::string& blob,
              const std::vector<std::string>& names) {
  const auto nearest = NearestName(blob, names);
  return NotFound(complaint, " '", blob, "'",
                  nearest ? StrCat("; did you mean '", *nearest, "'?") : "");
}

StatusOr<ValueId> FindInput(const Graph& graph, const std::string& blob) {
  const std::optional<ValueId> found = graph.Find(blob);
  if (found && graph.value(*found).is_input) return *found;
  std::vector<std::string> inputs;
  for (const ValueId id : graph.inputs()) {
    inputs.push_back(graph.value(id).name);
  }
  return Absent("the net has no input", blob, inputs);
}

// For each input that the graph overwrites, its last value.
std::map<std::string, ValueId> UpdatesOf(const Graph& graph) {
  std::map<std::string, ValueId> updates;
  for (const Node& node : graph.nodes()) {
    for (const ValueId id : node.outputs) {
      const Value& written = graph.value(id);
      if (written.IsPinned() &&
          graph.value(*graph.Find(written.blob())).is_input) {
        updates[written.blob()] = id;
      }
    }
  }
  return updates;
}

// Puts the derivative after the graph's nodes, and the updates after that.
Status Join(Derivative derivative,
            const std::map<std::string, ValueId>& updates, Graph& graph) {
  std::vector<Node> nodes = graph.nodes();
  ValueId loss = graph.outputs()[0];
  // Ones of the loss's type and shape, whatever those are.
  OperatorDef ones = OperatorOfType("Clip");
  ArgumentEditor(&ones).SetFloat("min", 1).SetFloat("max", 1);
  PF_ASSIGN_OR_RETURN(
      Node seed, graph.MakeNode(std::move(ones), {loss}, derivative.seeds));
  nodes.push_back(std::move(seed));
  std::ranges::move(derivative.nodes, std::back_inserter(nodes));

  for (const auto& [blob, last] : updates) {
    const ValueId updated =
        graph.AddValue({.name = graph.NewName(blob), .pinned_to = blob});
    PF_ASSIGN_OR_RETURN(
        Node copy, graph.MakeNode(OperatorOfType("Copy"), {last}, {updated}));
    nodes.push_back(std::move(copy));
    if (last == loss) loss = updated;
  }
  graph.SetNodes(std::move(nodes));
  graph.SetOutputs({loss});
  return OkStatus();
}

}  // namespace

Status KeepOnlyLoss(const std::string& loss, NetDef& net) {
  std::vector<std::string> written;
  for (const OperatorDef& op : net.op()) {
    written.insert(written.end(), op.output().begin(), op.output().end());
  }
  if (std::ranges::count(written, loss) == 0) {
    return Absent("no operator writes", loss, written);
  }
  net.clear_external_output();
  net.add_external_output(loss);
  return OkStatus();
}

StatusOr<GradientNet> BuildGradientNet(
    const Registry& registry, NetDef net, const std::string& loss,
    const std::vector<std::string>& parameters) {
  return CatchExceptions([&]() -> StatusOr<GradientNet> {
    PF_RETURN_IF_ERROR(KeepOnlyLoss(loss, net));
    NetDef header = HeaderOf(net);
    PF_ASSIGN_OR_RETURN(Graph graph, ImportNetDef(registry, std::move(net)));
    std::vector<ValueId> wanted;
    for (const std::string& blob : parameters) {
      PF_ASSIGN_OR_RETURN(wanted.emplace_back(), FindInput(graph, blob));
    }
    const std::map<std::string, ValueId> updates = UpdatesOf(graph);
    PF_RETURN_IF_ERROR(Unpin(graph));
    PF_ASSIGN_OR_RETURN(Derivative derivative, Differentiate(graph, wanted));
    if (derivative.gradients.empty()) {
      return InvalidArgument("no gradient flows from '", loss,
                             "' to any parameter");
    }

    GradientNet result;
    for (const auto& [id, gradient] : derivative.gradients) {
      result.gradients[graph.value(id).name] = graph.value(gradient).blob();
    }
    PF_RETURN_IF_ERROR(Join(std::move(derivative), updates, graph));
    result.net = ExportNetDef(graph, std::move(header));
    for (const auto& [parameter, gradient] : result.gradients) {
      result.net.add_external_output(gradient);
    }
    return result;
  });
}

}  // namespace portafilter
