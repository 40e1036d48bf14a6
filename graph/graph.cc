#include "graph/graph.h"

#include <algorithm>
#include <utility>

#include "core/operator_instance.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

Traits TraitsOf(const Registry& registry, const Schema& schema,
                const Arguments& args) {
  if (!schema.traits) return {.execution = ExecutionKind::kOpaque};
  Traits traits = schema.traits(args);
  // Somebody else's engine might not take what a pass would ask of it.
  for (const DeviceType device : {DeviceType::kCpu, DeviceType::kCuda}) {
    for (const std::string& engine : registry.Engines(schema.type, device)) {
      if (!engine.empty() && std::count(traits.engines.begin(),
                                        traits.engines.end(), engine) == 0) {
        return {.execution = traits.execution == ExecutionKind::kRandom
                                 ? ExecutionKind::kRandom
                                 : ExecutionKind::kOpaque};
      }
    }
  }
  if (traits.execution == ExecutionKind::kRandom ||
      traits.execution == ExecutionKind::kOpaque) {
    return {.execution = traits.execution};
  }
  return traits;
}

}  // namespace

std::optional<ValueId> Graph::Find(const std::string& name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? std::nullopt : found->second.value;
}

void Graph::Reserve(const std::string& name) { names_.try_emplace(name); }

std::string Graph::NewName(const std::string& base) {
  std::string name = base;
  while (!names_.try_emplace(name).second) {
    name = base + "_" + std::to_string(++names_[base].last_suffix);
  }
  return name;
}

ValueId Graph::AddValue(Value value) {
  const ValueId id = num_values();
  names_[value.name].value = id;
  if (value.is_input) inputs_.push_back(id);
  values_.push_back(std::move(value));
  return id;
}

ValueId Graph::AddConstant(const std::string& base, Tensor tensor) {
  const ValueId id = AddValue({.name = NewName(base)});
  MakeConstant(id, std::move(tensor));
  return id;
}

void Graph::MakeConstant(ValueId id, Tensor tensor) {
  Value& constant = values_[id];
  constant.type = {tensor.type(), tensor.shape()};
  constant.data = std::make_shared<const Tensor>(std::move(tensor));
  constant.is_constant = constant.is_precomputed = true;
}

void Graph::SetOutputs(std::vector<ValueId> outputs) {
  for (const ValueId id : outputs_) values_[id].is_output = false;
  outputs_ = std::move(outputs);
  for (const ValueId id : outputs_) values_[id].is_output = true;
}

void Graph::SetNodes(std::vector<Node> nodes) {
  nodes_ = std::move(nodes);
  std::vector<bool> read(values_.size());
  for (const Node& node : nodes_) {
    for (const ValueId id : node.inputs) read[id] = true;
  }
  for (ValueId id = 0; id < num_values(); ++id) {
    if (read[id] || values_[id].is_input) continue;
    values_[id].data = nullptr;
    values_[id].is_constant = false;
  }
}

bool Graph::HasFixedSizes() const {
  return std::ranges::all_of(inputs_, [&](ValueId id) {
    const Value& input = values_[id];
    return input.is_constant ||
           (input.declared && input.declared->IsComplete());
  });
}

bool Graph::Assume(Assumption assumption) {
  const std::optional<TensorSpecs> specs = SpecsOf(assumption.values);
  if (!may_rely_on_sizes_ || !specs || !assumption.holds(*specs)) return false;
  assumptions_.push_back(std::move(assumption));
  return true;
}

std::optional<TensorSpecs> Graph::SpecsOf(
    const std::vector<ValueId>& values) const {
  TensorSpecs specs;
  for (const ValueId id : values) {
    const ValueType& known = type(id);
    if (!known.IsComplete()) return std::nullopt;
    specs.push_back(
        {*known.element, *known.shape, known.sizes.value_or(Shape())});
  }
  return specs;
}

StatusOr<Node> Graph::ParseNode(
    const std::shared_ptr<const OperatorDef>& def) const {
  const auto parse = [&]() -> StatusOr<Node> {
    PF_ASSIGN_OR_RETURN(const Schema* schema,
                        registry_->FindSchema(def->type()));
    PF_ASSIGN_OR_RETURN(Arguments args, CheckDefinition(*schema, def));
    Traits traits = TraitsOf(*registry_, *schema, args);
    return Node{schema, std::move(args), std::move(traits)};
  };
  StatusOr<Node> node = parse();
  if (node.ok()) return node;
  return node.status().WithContext(DescribeOperator(*def));
}

StatusOr<Node> Graph::MakeNode(OperatorDef def, std::vector<ValueId> inputs,
                               std::vector<ValueId> outputs) const {
  NameBlobs(inputs, outputs, def);
  PF_ASSIGN_OR_RETURN(
      Node node,
      ParseNode(std::make_shared<const OperatorDef>(std::move(def))));
  node.inputs = std::move(inputs);
  node.outputs = std::move(outputs);
  return node;
}

OperatorDef Graph::DefinitionOf(const Node& node) const {
  OperatorDef def = node.def();
  NameBlobs(node.inputs, node.outputs, def);
  return def;
}

void Graph::NameBlobs(const std::vector<ValueId>& inputs,
                      const std::vector<ValueId>& outputs,
                      OperatorDef& def) const {
  def.clear_input();
  def.clear_output();
  for (const ValueId id : inputs) def.add_input(values_[id].blob());
  for (const ValueId id : outputs) def.add_output(values_[id].blob());
}

bool HasBatchAxis(const Graph& graph, const Node& conv) {
  const std::optional<size_t> rank = graph.type(conv.inputs[0]).rank();
  return rank >= 3U && rank == graph.type(conv.inputs[1]).rank();
}

OperatorDef OperatorOfType(const std::string& type) {
  OperatorDef def;
  def.set_type(type);
  return def;
}

}  // namespace portafilter
