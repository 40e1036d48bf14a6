#include "graph/inference.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/net_analysis.h"
#include "core/operator_instance.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

Shape OfRank(size_t rank) { return Shape(rank, kUnknownSize); }

// The filter tells the channels, which folding needs.
Shape ConvolutionShape(const Graph& graph, const Node& conv, size_t rank) {
  Shape shape = OfRank(rank);
  const ValueType& filter = graph.type(conv.inputs[1]);
  if (rank < 3 || !filter.HasAllSizes() || filter.rank() != rank) return shape;
  const size_t axis = conv.ChannelAxis(rank);
  if (conv.traits.layer == LayerKind::kConvolution) {
    shape[axis] = filter.shape->front();
  } else if (conv.args.Int("group") <= filter.shape->front()) {
    shape[axis] = (*filter.shape)[axis] * conv.args.Int("group");
  }
  return shape;
}

// A size other than 1 is never stretched.
std::optional<Shape> BroadcastShape(const Node& node, Shape a,
                                    const ValueType& b) {
  if (node.args.Bool("broadcast")) return a;
  if (!b.shape) return std::nullopt;
  if (b.shape->size() > a.size()) return OfRank(b.shape->size());
  std::replace(a.begin(), a.end(), int64_t{1}, kUnknownSize);
  return a;
}

// What the traits tell of the image outputs' shape.
std::optional<Shape> PartialShape(const Graph& graph, const Node& node) {
  const Traits& traits = node.traits;
  for (size_t i = 0; traits.reshapes && i < node.inputs.size(); ++i) {
    const ValueType& sizes = graph.type(node.inputs[i]);
    if (node.ReadsSizes(i) && sizes.HasAllSizes() &&
        NumElements(*sizes.shape) <= static_cast<int64_t>(kMaxRank)) {
      return OfRank(NumElements(*sizes.shape));
    }
  }
  const std::optional<Shape>& x = graph.type(node.inputs[0]).shape;
  if (!x) return std::nullopt;
  if (node.IsConvolution()) return ConvolutionShape(graph, node, x->size());
  switch (traits.layout) {
    case LayoutRule::kElementwise:
      return x;
    case LayoutRule::kOrderArgument:
      return traits.channel_affine != nullptr ? *x : OfRank(x->size());
    case LayoutRule::kBroadcast:
      return BroadcastShape(node, *x, graph.type(node.inputs[1]));
    case LayoutRule::kAxisArgument:
      if (node.args.Bool("add_axis")) return std::nullopt;
      return OfRank(x->size());
    case LayoutRule::kFixed:
      break;
  }
  return std::nullopt;
}

// A schema's inference needs every size, so this goes by the traits.
void InferPartly(Graph& graph, const Node& node) {
  ValueType image = {.shape = PartialShape(graph, node)};
  if (node.traits.sixteen_bits) {
    image.element = graph.type(node.inputs[0]).element;
  }
  if (node.IsLayer() && !image.element) {
    image.element = graph.type(node.inputs[1]).element;
  }
  for (const ValueId id : node.outputs) graph.value(id).type = {};
  for (const size_t i : node.ImageOutputs()) {
    graph.value(node.outputs[i]).type = image;
  }
}

Status CheckAsDeclared(const Value& input) {
  if (!input.declared || !input.type.IsComplete()) return OkStatus();
  const ValueType& wanted = *input.declared;
  const Shape& shape = *input.type.shape;
  const auto fits = [](int64_t size, int64_t given) {
    return size == kUnknownSize || size == given;
  };
  if (wanted.element == input.type.element &&
      (!wanted.shape || std::ranges::equal(*wanted.shape, shape, fits))) {
    return OkStatus();
  }
  std::vector<std::string> sizes;
  for (const int64_t size : wanted.shape.value_or(Shape())) {
    sizes.push_back(size == kUnknownSize ? "any" : std::to_string(size));
  }
  return InvalidArgument(
      "input '", input.name, "' is ", TensorSpec{*input.type.element, shape},
      ", but the model takes ", *wanted.element,
      wanted.shape ? StrCat(" [", StrJoin(sizes, ", "), "]") : "");
}

}  // namespace

std::vector<Uses> UsesOf(const Graph& graph) {
  std::vector<Uses> uses(graph.num_values());
  for (const Node& node : graph.nodes()) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Uses& use = uses[node.inputs[i]];
      (node.ReadsSizes(i) ? use.as_sizes : use.as_data) = true;
    }
  }
  return uses;
}

StatusOr<TensorSpecs> InferSpecs(const Node& node, TensorSpecs inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!node.ReadsSizes(i)) inputs[i].values.clear();
  }
  StatusOr<TensorSpecs> outputs =
      InferOrShowInputs(*node.schema, node.args, inputs);
  if (outputs.ok()) return outputs;
  return outputs.status().WithContext(DescribeOperator(node.def()));
}

Status InferNode(Graph& graph, const Node& node) {
  TensorSpecs inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    Value& input = graph.value(node.inputs[i]);
    ValueType& type = input.type;
    if (node.ReadsSizes(i) && (input.is_constant || input.derived_from) &&
        !type.sizes) {
      PF_ASSIGN_OR_RETURN(const TensorSpec spec, SpecOf(*input.data, true));
      type = ValueType::Of(spec, true);
    }
    if (!type.IsComplete() || (node.ReadsSizes(i) && !type.sizes)) {
      InferPartly(graph, node);
      return OkStatus();
    }
    inputs.push_back({*type.element, *type.shape});
    if (type.sizes) inputs.back().values = *type.sizes;
  }
  PF_ASSIGN_OR_RETURN(const TensorSpecs outputs,
                      InferSpecs(node, std::move(inputs)));
  for (size_t i = 0; i < outputs.size(); ++i) {
    graph.value(node.outputs[i]).type =
        ValueType::Of(outputs[i], node.WritesSizes(i));
  }
  return OkStatus();
}

Status TypeInputs(Graph& graph, const InputSpecs& fed) {
  const std::vector<Uses> uses = UsesOf(graph);
  for (const ValueId id : graph.inputs()) {
    Value& input = graph.value(id);
    if (const auto found = fed.find(id); found != fed.end()) {
      input.type = ValueType::Of(found->second, uses[id].as_sizes);
      input.is_constant = false;
    } else if (input.data != nullptr) {
      PF_ASSIGN_OR_RETURN(const TensorSpec spec,
                          SpecOf(*input.data, uses[id].as_sizes));
      input.type = ValueType::Of(spec, uses[id].as_sizes);
    }
    PF_RETURN_IF_ERROR(CheckAsDeclared(input));
  }
  return OkStatus();
}

Status InferTypes(Graph& graph, const InputSpecs& fed) {
  PF_RETURN_IF_ERROR(TypeInputs(graph, fed));
  for (const Node& node : graph.nodes()) {
    PF_RETURN_IF_ERROR(InferNode(graph, node));
  }
  return OkStatus();
}

StatusOr<Node> MakeInferredNode(Graph& graph, OperatorDef def,
                                std::vector<ValueId> inputs,
                                std::vector<ValueId> outputs) {
  PF_ASSIGN_OR_RETURN(
      Node node,
      graph.MakeNode(std::move(def), std::move(inputs), std::move(outputs)));
  PF_RETURN_IF_ERROR(InferNode(graph, node));
  return node;
}

}  // namespace portafilter
