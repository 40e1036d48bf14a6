#include <utility>

#include "core/argument_editor.h"
#include "operators/optimize/draft.h"
#include "operators/optimize/passes.h"

namespace portafilter {
namespace {

// The `activation` that does the node's work, if there is one.
std::optional<std::string> ActivationOf(const Node& node) {
  std::string name;
  if (node.Is({"Relu", "Sigmoid", "Tanh"})) name = ToLower(node.schema->type);
  if (node.Is({"Clip"}) && node.args.Has("min") &&
      node.args.Float("min") == 0) {
    if (!node.args.Has("max")) name = "relu";
    if (node.args.Float("max") == 6) name = "relu6";
  }
  if (name.empty()) return std::nullopt;
  return name;
}

bool IsResidualSum(const Node& node) {
  return node.Is({"Sum", "Add"}) && node.inputs.size() == 2 &&
         node.inputs[0].shape == node.inputs[1].shape;
}

// The residual comes after the bias, so there must be one.
Status EnsureBias(Draft& draft, const Node& conv, OperatorDef& def) {
  if (def.input_size() > 2) return OkStatus();
  const TensorSpec& y = conv.outputs[0];
  const int64_t channels = !conv.IsChannelsFirst()
                               ? y.shape.back()
                               : y.shape[conv.HasBatchAxis() ? 1 : 0];
  PF_ASSIGN_OR_RETURN(
      Tensor zeros,
      Tensor::FromValues(y.type, {channels}, std::vector<double>(channels)));
  def.add_input(draft.AddConstant(def.output(0) + "_bias", std::move(zeros)));
  return OkStatus();
}

}  // namespace

Status FuseEpilogues(Draft& draft) {
  const std::vector<Node>& nodes = draft.nodes();
  std::vector<std::optional<OperatorDef>> slots;
  slots.reserve(nodes.size());
  for (const Node& node : nodes) slots.emplace_back(node.def());
  std::set<size_t> fused_sums;

  // Backwards, so that of two convolutions the later one takes their sum.
  for (size_t i = nodes.size(); i-- > 0;) {
    const Node& conv = nodes[i];
    if (!conv.IsConvolution() || conv.HasActivation()) continue;
    OperatorDef def = conv.def();
    size_t place = i;
    std::optional<size_t> next = draft.SoleReader(def.output(0));
    // It will run in the sum's place, by when state may have changed.
    if (next && IsResidualSum(nodes[*next]) && def.input_size() < 4 &&
        std::none_of(def.input().begin(), def.input().end(),
                     [&](auto& blob) { return draft.IsState(blob); }) &&
        fused_sums.insert(*next).second) {
      const OperatorDef& sum = nodes[*next].def();
      PF_RETURN_IF_ERROR(EnsureBias(draft, conv, def));
      def.add_input(sum.input(sum.input(0) == def.output(0) ? 1 : 0));
      def.set_output(0, sum.output(0));
      slots[std::exchange(place, *next)].reset();
      next = draft.SoleReader(def.output(0));
    }
    if (const auto name = next ? ActivationOf(nodes[*next]) : std::nullopt) {
      ArgumentEditor(&def).SetString("activation", *name);
      def.set_output(0, nodes[*next].def().output(0));
      slots[*next].reset();
    }
    slots[place] = std::move(def);
  }

  std::vector<OperatorDef> ops;
  for (std::optional<OperatorDef>& slot : slots) {
    if (slot) ops.push_back(*std::move(slot));
  }
  return draft.Replace(std::move(ops));
}

}  // namespace portafilter
