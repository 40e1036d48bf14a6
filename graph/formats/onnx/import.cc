#include "graph/formats/onnx/import.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/strings.h"
#include "graph/formats/declared_inputs.h"
#include "graph/formats/onnx/converters.h"
#include "graph/formats/onnx/node_converter.h"
#include "graph/formats/onnx/tensors.h"
#include "proto/onnx.pb.h"

namespace portafilter {
namespace onnx {
namespace {

// Before 7, broadcasting had attributes.
constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;

const Converters& AllConverters() {
  static const auto* const all = [] {
    auto* converters = new Converters(LayerConverters());
    converters->merge(MathConverters());
    converters->merge(ShapeConverters());
    return converters;
  }();
  return *all;
}

bool IsStandard(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx";
}

StatusOr<int64_t> OpsetOf(const ModelProto& model) {
  for (const ModelProto::OperatorSet& set : model.opset_import()) {
    if (!IsStandard(set.domain())) continue;
    if (set.version() >= kOldestOpset && set.version() <= kNewestOpset) {
      return set.version();
    }
    return Unsupported("the model has opset ", set.version(), "; expected ",
                       kOldestOpset, " to ", kNewestOpset);
  }
  return InvalidArgument("the ONNX model names no opset; it may be truncated");
}

// Those on which the outputs depend, in order.
std::vector<const NodeProto*> LiveNodes(const GraphProto& graph,
                                        std::set<std::string>& needed) {
  for (const ValueInfoProto& output : graph.output()) {
    needed.insert(output.name());
  }
  std::vector<const NodeProto*> nodes;
  for (auto node = graph.node().rbegin(); node != graph.node().rend(); ++node) {
    needed.erase("");
    if (std::ranges::none_of(node->output(), [&](const std::string& name) {
          return needed.contains(name);
        })) {
      continue;
    }
    needed.insert(node->input().begin(), node->input().end());
    nodes.push_back(&*node);
  }
  needed.erase("");
  std::ranges::reverse(nodes);
  return nodes;
}

Status CheckAllKnown(const GraphProto& graph) {
  std::map<std::string, int> counts;
  for (const NodeProto& node : graph.node()) {
    if (!IsStandard(node.domain())) {
      ++counts[StrCat(node.domain(), ".", node.op_type())];
    } else if (!AllConverters().contains(node.op_type())) {
      ++counts[node.op_type()];
    }
  }
  if (counts.empty()) return OkStatus();
  std::vector<std::string> listed;
  listed.reserve(counts.size());
  for (const auto& [type, count] : counts) {
    listed.push_back(count == 1 ? type : StrCat(type, " (", count, " nodes)"));
  }
  return Unsupported(
      "the model has operators that Portafilter lacks: ", StrJoin(listed, ", "),
      ". ONNX Runtime can run those, with PortafilterExecutionProvider for the "
      "rest: see portafilter.ort.session");
}

Status ReadInputs(GraphProto& graph, NetBuilder& builder) {
  if (graph.sparse_initializer_size() > 0) {
    return Unsupported("the model has sparse initializers");
  }
  for (TensorProto& proto : *graph.mutable_initializer()) {
    if (builder.needed.contains(proto.name())) {
      StatusOr<Tensor> weight = builder.tensors.Read(proto);
      PF_RETURN_IF_ERROR(
          weight.status().WithContext("initializer '", proto.name(), "'"));
      builder.model.weights.Set(proto.name(), *std::move(weight));
    }
    PF_RETURN_IF_ERROR(builder.Define(proto.name(), proto.name()));
    // So that the weights are never held twice.
    proto = TensorProto();
  }
  DeclaredInputs declared;
  for (const ValueInfoProto& input : graph.input()) {
    // An initializer is that input's default.
    if (builder.blobs.contains(input.name())) continue;
    const StatusOr<ValueType> type = TypeOf(input);
    PF_RETURN_IF_ERROR(type.status().WithContext("input '", input.name(), "'"));
    declared[input.name()] = *type;
    builder.shapes[input.name()] = type->shape;
    builder.model.net.add_external_input(input.name());
    PF_RETURN_IF_ERROR(builder.Define(input.name(), input.name()));
  }
  DeclareInputs(declared, builder.model.net);
  for (const ValueInfoProto& value : graph.value_info()) {
    if (const StatusOr<ValueType> type = TypeOf(value); type.ok()) {
      builder.shapes.emplace(value.name(), type->shape);
    }
  }
  return OkStatus();
}

Status WriteOutputs(const GraphProto& graph, NetBuilder& builder) {
  NetDef& net = builder.model.net;
  for (const ValueInfoProto& output : graph.output()) {
    const auto blob = builder.blobs.find(output.name());
    if (blob == builder.blobs.end()) {
      return InvalidArgument("no node makes the output '", output.name(), "'");
    }
    if (blob->second != output.name()) {
      OperatorDef& copy = *net.add_op();
      copy.set_type("Copy");
      copy.add_input(std::exchange(blob->second, output.name()));
      copy.add_output(output.name());
    }
    net.add_external_output(output.name());
  }
  return OkStatus();
}

// Some are dropped, as bounds and the like have become arguments.
void ListWeights(Model& model) {
  std::set<std::string> read(model.net.external_output().begin(),
                             model.net.external_output().end());
  for (const OperatorDef& op : model.net.op()) {
    read.insert(op.input().begin(), op.input().end());
  }
  for (const std::string& name : model.weights.Names()) {
    if (read.contains(name)) {
      model.net.add_external_input(name);
    } else {
      model.weights.Set(name, Tensor());
    }
  }
}

StatusOr<Model> Import(ModelProto& proto, const std::string& path) {
  GraphProto& graph = *proto.mutable_graph();
  PF_RETURN_IF_ERROR(CheckAllKnown(graph));
  NetBuilder builder(graph, path);
  PF_ASSIGN_OR_RETURN(builder.opset, OpsetOf(proto));
  if (graph.output().empty())
    return InvalidArgument("the model has no outputs");
  const std::vector<const NodeProto*> nodes = LiveNodes(graph, builder.needed);
  PF_RETURN_IF_ERROR(ReadInputs(graph, builder));
  for (const NodeProto* node : nodes) {
    PF_RETURN_IF_ERROR(NodeConverter::Convert(
        *node, AllConverters().at(node->op_type()), builder));
  }
  PF_RETURN_IF_ERROR(WriteOutputs(graph, builder));
  ListWeights(builder.model);
  return std::move(builder.model);
}

}  // namespace
}  // namespace onnx

bool IsOnnx(std::string_view contents) {
  // It starts with the number ir_version, where a net has its name. A tensor
  // starts with a size, but then has another, or its type.
  return contents.size() > 2 && contents[0] == '\x08' && contents[1] > 0 &&
         std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(contents[2]) !=
             std::string_view::npos;
}

StatusOr<Model> ImportOnnx(std::string_view contents, const std::string& path) {
  onnx::ModelProto proto;
  if (!proto.ParseFromArray(contents.data(),
                            static_cast<int>(contents.size())) ||
      !proto.has_graph()) {
    return InvalidArgument("the ONNX model is truncated or damaged: it has ",
                           contents.size(), " bytes");
  }
  return onnx::Import(proto, path);
}

}  // namespace portafilter
