#include "graph/passes/form_changer.h"

#include <algorithm>

#include "graph/passes/constants.h"

namespace portafilter {

FormChanger::State& FormChanger::StateOf(ValueId id) {
  if (id >= std::ssize(states_)) states_.resize(id + 1);
  return states_[id];
}

bool FormChanger::ReadsChanged(const Node& node,
                               const std::vector<size_t>& inputs) const {
  return std::ranges::any_of(inputs, [&](size_t i) {
    const ValueId id = node.inputs[i];
    return id < std::ssize(states_) && states_[id].made_changed;
  });
}

ValueId FormChanger::AddCounterpart(ValueId id) {
  const Value& old = graph_.value(id);
  const ValueId added =
      graph_.AddValue({.name = graph_.NewName(old.blob() + form_.suffix),
                       .type = form_.type_of(old.type)});
  StateOf(id).counterpart = added;
  return added;
}

StatusOr<ValueId> FormChanger::Convert(ValueId id) {
  if (const std::optional<ValueId> known = CounterpartOf(id)) return *known;
  const ValueId converted = AddCounterpart(id);
  PF_ASSIGN_OR_RETURN(Node node, graph_.MakeNode(form_.to, {id}, {converted}));
  if (graph_.value(id).is_constant) {
    PF_RETURN_IF_ERROR(Precompute(graph_, node));
  } else {
    nodes_.push_back(std::move(node));
  }
  return converted;
}

Status FormChanger::Restore(ValueId id) {
  if (!std::exchange(StateOf(id).awaits_restoring, false)) return OkStatus();
  PF_ASSIGN_OR_RETURN(Node node,
                      graph_.MakeNode(form_.back, {*CounterpartOf(id)}, {id}));
  nodes_.push_back(std::move(node));
  return OkStatus();
}

Status FormChanger::Keep(const Node& node) {
  for (const ValueId id : node.inputs) PF_RETURN_IF_ERROR(Restore(id));
  nodes_.push_back(node);
  return OkStatus();
}

Status FormChanger::Adopt(const Node& node) {
  PF_RETURN_IF_ERROR(Restore(node.inputs[0]));
  const ValueId result = node.outputs[0];
  StateOf(result) = {node.inputs[0], true, true};
  return graph_.value(result).IsVisible() ? Restore(result) : OkStatus();
}

Status FormChanger::Change(const Node& node, OperatorDef def,
                           const std::vector<size_t>& inputs,
                           const std::vector<size_t>& outputs) {
  std::vector<ValueId> read = node.inputs;
  for (size_t i = 0; i < read.size(); ++i) {
    if (std::ranges::binary_search(inputs, i)) {
      PF_ASSIGN_OR_RETURN(read[i], Convert(node.inputs[i]));
    } else {
      PF_RETURN_IF_ERROR(Restore(read[i]));
    }
  }
  std::vector<ValueId> written = node.outputs;
  for (const size_t i : outputs) {
    written[i] = AddCounterpart(node.outputs[i]);
    State& state = StateOf(node.outputs[i]);
    state.made_changed = state.awaits_restoring = true;
  }
  PF_ASSIGN_OR_RETURN(
      Node changed,
      graph_.MakeNode(std::move(def), std::move(read), std::move(written)));
  nodes_.push_back(std::move(changed));
  for (const ValueId id : node.outputs) {
    if (graph_.value(id).IsVisible()) PF_RETURN_IF_ERROR(Restore(id));
  }
  return OkStatus();
}

}  // namespace portafilter
