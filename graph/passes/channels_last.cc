#include <algorithm>
#include <utility>

#include "core/argument_editor.h"
#include "graph/passes/form_changer.h"
#include "graph/passes/passes.h"
#include "graph/passes/queries.h"
#include "operators/arithmetic/broadcast.h"

namespace portafilter {
namespace {

ValueType InNhwc(ValueType type) {
  if (type.rank() >= 3U) {
    Shape& shape = *type.shape;
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  }
  return type;
}

class ChannelsLastPass {
 public:
  ChannelsLastPass(Graph& graph, bool any_filter)
      : graph_(graph),
        any_filter_(any_filter),
        forms_(graph, {"_nhwc", OperatorOfType("NCHW2NHWC"),
                       OperatorOfType("NHWC2NCHW"), InNhwc}) {}

  Status Run() {
    if (std::ranges::none_of(graph_.nodes(), [&](const Node& node) {
          return node.IsConvolution() && Gains(node);
        })) {
      return OkStatus();
    }
    for (const Node& node : graph_.nodes()) PF_RETURN_IF_ERROR(Visit(node));
    forms_.Finish();
    return OkStatus();
  }

 private:
  Status Visit(const Node& node) {
    if (LeavesNhwc(node)) return forms_.Adopt(node);
    // Only a convolution gains enough to pay for a conversion.
    if (node.IsConvolution() ? !Gains(node)
                             : !forms_.ReadsChanged(node, node.ImageInputs())) {
      return forms_.Keep(node);
    }
    if (node.traits.layer == LayerKind::kFullyConnected) return VisitFc(node);
    switch (node.traits.layout) {
      case LayoutRule::kElementwise:
        return Change(node, node.def());
      case LayoutRule::kOrderArgument:
        return VisitOrdered(node);
      case LayoutRule::kBroadcast:
        return VisitBroadcast(node);
      case LayoutRule::kAxisArgument:
        return VisitAlongAxis(node);
      case LayoutRule::kFixed:
        break;
    }
    return forms_.Keep(node);
  }

  // Whether it moves the last axis to where NCHW has the channels.
  bool LeavesNhwc(const Node& node) const {
    std::optional<Shape> axes = Ask(graph_, node, node.traits.permutation);
    if (!axes || axes->size() < 3 || graph_.value(node.inputs[0]).IsPinned())
      return false;
    std::rotate(axes->begin() + 1, axes->begin() + 2, axes->end());
    return std::ranges::is_sorted(*axes);
  }

  bool Gains(const Node& conv) const {
    const Value& filter = graph_.value(conv.inputs[1]);
    return HasBatchAxis(graph_, conv) && (any_filter_ || filter.is_constant) &&
           filter.type.element != DataType::kFloat64;
  }

  Status Change(const Node& node, OperatorDef def) {
    return forms_.Change(node, std::move(def), node.ImageInputs(),
                         node.ImageOutputs());
  }

  Status VisitOrdered(const Node& node) {
    if (!node.IsChannelsFirst()) return forms_.Keep(node);
    OperatorDef def = node.def();
    ArgumentEditor(&def).SetString("order", "NHWC");
    std::vector<size_t> inputs = node.ImageInputs();
    // A filter's axes move as an image's do.
    if (node.IsConvolution()) inputs.insert(inputs.begin() + 1, 1);
    return forms_.Change(node, std::move(def), inputs, node.ImageOutputs());
  }

  // An image of one position has the same features in either order.
  Status VisitFc(const Node& node) {
    const std::optional<Shape>& image = graph_.type(node.inputs[0]).shape;
    if (node.args.Int("axis") != 1 || !image ||
        std::any_of(image->begin() + 2, image->end(),
                    [](int64_t size) { return size != 1; })) {
      return forms_.Keep(node);
    }
    return forms_.Change(node, node.def(), {0}, {});
  }

  // Once both operands have the result's rank, their axes can move together.
  Status VisitBroadcast(Node node) {
    const std::optional<Broadcast> aligned =
        Align(node, graph_.type(node.inputs[0]), graph_.type(node.inputs[1]));
    if (!aligned) return forms_.Keep(node);
    for (const size_t i : {0, 1}) {
      const Value& operand = graph_.value(node.inputs[i]);
      const Shape& shape = i == 0 ? aligned->a : aligned->b;
      if (shape == operand.type.shape) continue;
      if (!operand.is_constant) return forms_.Keep(node);
      PF_ASSIGN_OR_RETURN(Tensor copy, operand.data->CopyTo(Device::Cpu()));
      PF_RETURN_IF_ERROR(copy.Resize(copy.type(), shape, Device::Cpu()));
      node.inputs[i] = graph_.AddConstant(operand.name, std::move(copy));
    }
    OperatorDef def = node.def();
    ArgumentEditor(&def).Remove("broadcast").Remove("axis").Remove("axis_str");
    return Change(node, std::move(def));
  }

  static std::optional<Broadcast> Align(const Node& node, const ValueType& a,
                                        const ValueType& b) {
    if (!a.shape || !b.shape) return std::nullopt;
    if (!node.args.Bool("broadcast") && a.rank() == b.rank()) {
      return Broadcast{*a.shape, *b.shape};
    }
    if (!b.HasAllSizes()) return std::nullopt;
    StatusOr<Broadcast> shapes = AlignOperands(node.args, *a.shape, *b.shape);
    if (!shapes.ok()) return std::nullopt;
    return *std::move(shapes);
  }

  Status VisitAlongAxis(const Node& node) {
    const bool has_axis = node.args.Has("axis");
    const ValueType& image = graph_.type(node.inputs[0]);
    if (!image.shape || (has_axis && node.args.Bool("add_axis"))) {
      return forms_.Keep(node);
    }
    const int64_t rank = std::ssize(*image.shape);
    int64_t axis = node.IsChannelsFirst() ? 1 : 3;
    if (has_axis) axis = node.args.Int("axis");
    // With unknown sizes, the schema has not checked it yet.
    if (axis < -rank || axis >= rank) return forms_.Keep(node);
    axis = (axis + rank) % rank;
    if (axis > 0) axis = axis == 1 ? rank - 1 : axis - 1;
    OperatorDef def = node.def();
    ArgumentEditor(&def)
        .Remove("order")
        .Remove("add_axis")
        .SetInt("axis", axis);
    return Change(node, std::move(def));
  }

  Graph& graph_;
  bool any_filter_;
  FormChanger forms_;
};

}  // namespace

Status KeepChannelsLast(Graph& graph, bool any_filter) {
  return ChannelsLastPass(graph, any_filter).Run();
}

}  // namespace portafilter
