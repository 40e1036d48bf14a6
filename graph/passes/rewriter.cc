#include "graph/passes/rewriter.h"

#include <algorithm>
#include <utility>

#include "core/argument_editor.h"
#include "graph/inference.h"

namespace portafilter {

Status Rewriter::Run(const std::function<Status(const Node&, size_t)>& visit) {
  for (size_t index = 0; index < graph_.nodes().size(); ++index) {
    Node node = graph_.nodes()[index];
    for (ValueId& id : node.inputs) {
      if (aliases_.contains(id)) id = aliases_[id];
    }
    if (node.IsPure() && !node.outputs.empty()) {
      PF_RETURN_IF_ERROR(visit(node, index));
      if (writers_.contains(node.outputs[0]) ||
          aliases_.contains(node.outputs[0]))
        continue;
    }
    Add(std::move(node));
  }
  Finish();
  return OkStatus();
}

const Node* Rewriter::WriterOf(ValueId id) const {
  const auto found = writers_.find(id);
  if (found == writers_.end()) return nullptr;
  const Node& node = *found->second;
  return node.IsPure() && node.outputs[0] == id && !ReadsPinned(graph_, node)
             ? &node
             : nullptr;
}

Status Rewriter::Emit(OperatorDef def, std::vector<ValueId> inputs,
                      std::vector<ValueId> outputs) {
  PF_ASSIGN_OR_RETURN(
      Node node, MakeInferredNode(graph_, std::move(def), std::move(inputs),
                                  std::move(outputs)));
  Add(std::move(node));
  return OkStatus();
}

StatusOr<ValueId> Rewriter::Compute(OperatorDef def,
                                    std::vector<ValueId> inputs) {
  const ValueId result =
      graph_.AddValue({.name = graph_.NewName(graph_.value(inputs[0]).name)});
  PF_RETURN_IF_ERROR(Emit(std::move(def), std::move(inputs), {result}));
  return result;
}

Status Rewriter::Alias(ValueId result, ValueId source) {
  if (graph_.value(result).IsVisible() || graph_.value(source).IsPinned()) {
    return Emit(OperatorOfType("Copy"), {source}, {result});
  }
  aliases_[result] = source;
  return OkStatus();
}

void Rewriter::Add(Node node) {
  const Node& added = nodes_.emplace_back(std::move(node));
  for (const ValueId id : added.outputs) writers_[id] = &added;
}

void Rewriter::Finish() {
  const std::vector<Uses> before = UsesOf(graph_);
  const auto was_read = [&](ValueId id) {
    return id >= std::ssize(before) || before[id].as_data ||
           before[id].as_sizes;
  };
  std::vector<bool> is_read(graph_.num_values());
  const auto is_needed = [&](ValueId id) {
    return is_read[id] || graph_.value(id).IsVisible();
  };
  std::vector<Node> kept;
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    if (node->IsPure() && std::ranges::any_of(node->outputs, was_read) &&
        std::ranges::none_of(node->outputs, is_needed)) {
      continue;
    }
    for (const ValueId id : node->inputs) is_read[id] = true;
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph_.SetNodes(std::move(kept));
}

bool ReadsPinned(const Graph& graph, const Node& node) {
  return std::ranges::any_of(
      node.inputs, [&](ValueId id) { return graph.value(id).IsPinned(); });
}

OperatorDef InPlaceOf(const Node& node, const std::string& type) {
  OperatorDef def = node.def();
  def.set_type(type);
  def.clear_arg();
  def.clear_engine();
  return def;
}

OperatorDef AsFusedConv(const Node& conv) {
  OperatorDef def = conv.def();
  def.set_type(conv.traits.layer == LayerKind::kConvolution
                   ? "FusedConv"
                   : "FusedConvTranspose");
  ArgumentEditor(&def)
      .Remove("no_gradient_to_input")
      .Remove("no_gradient_to_filter")
      .SetInt("no_bias", conv.inputs.size() < 3 ? 1 : 0)
      .SetInt("residual", conv.inputs.size() > 3 ? 1 : 0);
  return def;
}

}  // namespace portafilter
