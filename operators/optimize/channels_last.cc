#include <utility>

#include "core/argument_editor.h"
#include "operators/arithmetic/broadcast.h"
#include "operators/optimize/form_changer.h"
#include "operators/optimize/passes.h"

namespace portafilter {
namespace {

OperatorDef OfType(const char* type) {
  OperatorDef def;
  def.set_type(type);
  return def;
}

OperatorDef InNhwc(OperatorDef def) {
  ArgumentEditor(&def).SetString("order", "NHWC");
  return def;
}

// A forced solver or algorithm may not take the other order.
bool IsForced(const Node& conv) {
  const auto& args = conv.def().arg();
  return std::any_of(args.begin(), args.end(), [](const Argument& arg) {
    return arg.name() == "solver" || arg.name().starts_with("force_algo");
  });
}

class ChannelsLastPass {
 public:
  ChannelsLastPass(Draft& draft, bool any_filter)
      : draft_(draft),
        any_filter_(any_filter),
        forms_(draft, "_nhwc", OfType("NCHW2NHWC"), OfType("NHWC2NCHW")) {}

  Status Run() {
    for (const Node& node : draft_.nodes()) PF_RETURN_IF_ERROR(Visit(node));
    return draft_.Replace(forms_.TakeOperators());
  }

 private:
  Status Visit(const Node& node) {
    const OperatorDef& def = node.def();
    // float64 gains nothing from the order.
    if (node.IsConvolution() && node.IsChannelsFirst() && node.HasBatchAxis() &&
        (any_filter_ || draft_.IsConstant(def.input(1))) && !IsForced(node) &&
        node.inputs[0].type != DataType::kFloat64) {
      // The filter's axes move as an image's do.
      return forms_.Emit(InNhwc(def), {0, 1, 3}, {0});
    }
    if (!forms_.ReadsChanged(def)) return forms_.Emit(def);
    if (node.IsElementwise()) {
      return forms_.Emit(def, FirstIndexes(node.inputs.size()), {0});
    }
    if (node.Is({"Add", "Mul"})) return VisitBroadcast(node);
    if (node.Is({"Concat"})) return VisitJoin(node);
    if (!forms_.WasMadeChanged(def.input(0))) return forms_.Emit(def);
    if (node.Is({"Split"})) return VisitJoin(node);
    if (node.Is({"MaxPool", "AveragePool", "SpatialBN", "AffineChannel", "LRN",
                 "PRelu", "ResizeNearest", "ChannelShuffle"}) &&
        node.IsChannelsFirst()) {
      // LRN's second output is an image too, but SpatialBN's others are not.
      return forms_.Emit(InNhwc(def), {0},
                         FirstIndexes(node.Is({"LRN"}) ? 2 : 1));
    }
    // An image of one position has the same features in either order.
    const Shape& image = node.inputs[0].shape;
    if (node.Is({"FC"}) && node.args.Int("axis") == 1 &&
        NumElements(std::span(image).subspan(2)) == 1) {
      return forms_.Emit(def, {0});
    }
    return forms_.Emit(def);
  }

  // Once both operands have the result's rank, their axes can move together.
  Status VisitBroadcast(const Node& node) {
    OperatorDef def = node.def();
    const Shape& a = node.inputs[0].shape;
    const Shape& b = node.inputs[1].shape;
    PF_ASSIGN_OR_RETURN(const Broadcast shapes, AlignOperands(node.args, a, b));
    if (a != shapes.a) return forms_.Emit(def);
    if (b != shapes.b) {
      if (!draft_.IsConstant(def.input(1))) return forms_.Emit(def);
      PF_ASSIGN_OR_RETURN(const Tensor* given, draft_.Constant(def.input(1)));
      PF_ASSIGN_OR_RETURN(Tensor aligned, given->CopyTo(Device::Cpu()));
      PF_RETURN_IF_ERROR(
          aligned.Resize(given->type(), shapes.b, Device::Cpu()));
      def.set_input(1, draft_.AddConstant(def.input(1), std::move(aligned)));
    }
    ArgumentEditor(&def).Remove("broadcast").Remove("axis").Remove("axis_str");
    return forms_.Emit(def, {0, 1}, {0});
  }

  Status VisitJoin(const Node& node) {
    OperatorDef def = node.def();
    const bool has_axis = node.args.Has("axis");
    if (has_axis && node.args.Bool("add_axis")) return forms_.Emit(def);
    const int64_t rank = std::ssize(node.inputs[0].shape);
    int64_t axis = node.IsChannelsFirst() ? 1 : 3;
    if (has_axis) axis = (node.args.Int("axis") + rank) % rank;
    if (axis > 0) axis = axis == 1 ? rank - 1 : axis - 1;
    ArgumentEditor(&def)
        .Remove("order")
        .Remove("add_axis")
        .SetInt("axis", axis);
    return node.Is({"Concat"})
               ? forms_.Emit(def, FirstIndexes(node.inputs.size()), {0})
               : forms_.Emit(def, {0}, FirstIndexes(node.outputs.size()));
  }

  Draft& draft_;
  bool any_filter_;
  FormChanger forms_;
};

}  // namespace

Status KeepChannelsLast(Draft& draft, bool any_filter) {
  return ChannelsLastPass(draft, any_filter).Run();
}

}  // namespace portafilter
