#include "graph/formats/netdef.h"

#include <algorithm>
#include <utility>

#include "core/net.h"
#include "core/net_analysis.h"
#include "graph/formats/declared_inputs.h"

namespace portafilter {
namespace {

// Whether the node takes a filter, a bias, sizes or the like there.
bool TakesParameter(const Node& node, size_t input) {
  if (node.ReadsSizes(input)) return true;
  if (!node.IsLayer() && node.traits.layout != LayoutRule::kOrderArgument) {
    return false;
  }
  const std::vector<size_t> images = node.ImageInputs();
  return input > 0 && std::count(images.begin(), images.end(), input) == 0;
}

// For each value, whether it is on its way to a result other than as a
// parameter. An input counts only where it comes first.
std::vector<bool> FindImages(const Graph& graph) {
  std::vector<bool> is_image(graph.num_values());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend();
       ++node) {
    if (std::none_of(node->outputs.begin(), node->outputs.end(),
                     [&](ValueId id) {
                       return is_image[id] || graph.value(id).IsVisible();
                     })) {
      continue;
    }
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const ValueId id = node->inputs[i];
      if (i == 0 || (!graph.value(id).is_input && !TakesParameter(*node, i))) {
        is_image[id] = true;
      }
    }
  }
  return is_image;
}

}  // namespace

void OperatorReader::Survey(const Node& node) {
  for (const std::string& name : node.def().input()) {
    const auto [entry, is_first] = blobs_.try_emplace(name);
    if (!is_first) continue;
    entry->second.is_new_input = !graph_.Find(name);
    graph_.Reserve(name);
  }
  for (int i = 0; i < node.def().output_size(); ++i) {
    graph_.Reserve(node.def().output(i));
    Blob& blob = blobs_[node.def().output(i)];
    ++blob.writes_left;
    blob.is_pinned |= blob.is_new_input || node.Accumulates(i) ||
                      node.traits.execution == ExecutionKind::kRandom;
  }
}

ValueId OperatorReader::ValueOf(const std::string& blob) {
  Blob& state = blobs_[blob];
  if (!state.value) state.value = graph_.Find(blob);
  if (!state.value) {
    Value input = {.name = blob, .is_input = true};
    if (state.is_pinned) input.pinned_to = blob;
    state.value = graph_.AddValue(std::move(input));
  }
  return *state.value;
}

ValueId OperatorReader::Write(const std::string& name, bool accumulates) {
  Blob& blob = blobs_[name];
  if (accumulates && !blob.value) {
    graph_.value(ValueOf(name)).is_optional = true;
  }
  const bool keeps_name = --blob.writes_left == 0 && !graph_.Find(name);
  Value written = {.name = keeps_name ? name : graph_.NewName(name)};
  if (blob.is_pinned) written.pinned_to = name;
  blob.value = graph_.AddValue(std::move(written));
  return *blob.value;
}

StatusOr<std::vector<Node>> OperatorReader::Read(
    const std::shared_ptr<const NetDef>& net) {
  std::vector<Node> nodes;
  nodes.reserve(net->op_size());
  for (const OperatorDef& op : net->op()) {
    PF_ASSIGN_OR_RETURN(Node node, graph_.ParseNode({net, &op}));
    Survey(nodes.emplace_back(std::move(node)));
  }
  for (Node& node : nodes) {
    for (const std::string& blob : node.def().input()) {
      node.inputs.push_back(ValueOf(blob));
    }
    for (int i = 0; i < node.def().output_size(); ++i) {
      node.outputs.push_back(Write(node.def().output(i), node.Accumulates(i)));
    }
  }
  return nodes;
}

StatusOr<Graph> ImportNetDef(const Registry& registry, NetDef net,
                             const std::vector<std::string>& taken) {
  Graph graph(registry);
  const std::vector<std::string> results = OutputsOf(net);
  for (const std::string& name : taken) graph.Reserve(name);
  for (const std::string& name : results) graph.Reserve(name);
  for (const std::string& name : net.external_input()) graph.Reserve(name);

  PF_ASSIGN_OR_RETURN(const std::optional<DeclaredInputs> declared,
                      ReadDeclaredInputs(net));

  OperatorReader reader(graph);
  PF_ASSIGN_OR_RETURN(
      std::vector<Node> nodes,
      reader.Read(std::make_shared<const NetDef>(std::move(net))));
  graph.SetNodes(std::move(nodes));
  std::vector<ValueId> outputs;
  outputs.reserve(results.size());
  for (const std::string& blob : results) {
    outputs.push_back(reader.ValueOf(blob));
  }
  // A caller may feed a declared input that nothing reads.
  for (const auto& [name, type] : declared.value_or(DeclaredInputs())) {
    Value& input = graph.value(graph.Find(name) ? *graph.Find(name)
                                                : reader.ValueOf(name));
    if (!input.is_input) {
      return InvalidArgument(
          "'", name, "' is declared as an input, but the net only writes it");
    }
    input.declared = type;
  }
  if (declared) graph.NoteInputsAreDeclared();
  graph.SetOutputs(std::move(outputs));
  return graph;
}

StatusOr<Graph> ImportNetDefToRun(const Registry& registry, NetDef net,
                                  Device device) {
  Workspace unused;
  PF_RETURN_IF_ERROR(Net::Create(registry, net, unused, {device}).status());
  InheritDeviceOption(net);
  return ImportNetDef(registry, std::move(net));
}

void AttachWeights(const std::shared_ptr<const Workspace>& weights,
                   Graph& graph) {
  const std::vector<bool> is_image = FindImages(graph);
  for (const ValueId id : graph.inputs()) {
    Value& input = graph.value(id);
    if (!weights->Has(input.name)) continue;
    input.data = {weights, *weights->Get(input.name)};
    input.is_constant =
        !input.IsPinned() &&
        (graph.declares_inputs() ? !input.declared : !is_image[id]);
  }
}

NetDef HeaderOf(NetDef& net) {
  // The operators may hold all the weights, so they step aside for the copy.
  google::protobuf::RepeatedPtrField<OperatorDef> ops;
  ops.Swap(net.mutable_op());
  NetDef header = net;
  ops.Swap(net.mutable_op());
  return header;
}

void ExportNodes(const Graph& graph, std::span<const Node> nodes, NetDef& net) {
  for (const Node& node : nodes) *net.add_op() = graph.DefinitionOf(node);
}

NetDef ExportNetDef(const Graph& graph, NetDef header) {
  ExportNodes(graph, graph.nodes(), header);
  header.clear_external_output();
  for (const ValueId id : graph.outputs()) {
    header.add_external_output(graph.value(id).blob());
  }
  return header;
}

}  // namespace portafilter
