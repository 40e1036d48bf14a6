#include <utility>
#include <vector>

#include "core/argument_editor.h"
#include "glog/logging.h"
#include "graph/passes/constants.h"
#include "graph/passes/passes.h"
#include "graph/passes/queries.h"
#include "graph/passes/readers.h"
#include "graph/passes/weight_range.h"
#include "operators/common/arrays.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

using Numbers = std::vector<double>;

// A run of nodes that maps each channel's x to x * scale + shift.
struct Chain {
  Chain(ValueId start, size_t channel_axis, int64_t channels)
      : end(start),
        axis(channel_axis),
        scale(channels, 1),
        shift(channels, 0) {}

  void Then(const ChannelAffine& next) {
    for (size_t c = 0; c < scale.size(); ++c) {
      const double factor = next.scale[c];
      scale[c] *= factor;
      shift[c] = shift[c] * factor + next.shift[c];
    }
  }

  ValueId end;  // Holds the result.
  size_t axis;
  Numbers scale;
  Numbers shift;
  std::vector<size_t> nodes;
};

// The filter with each output channel's weights scaled.
StatusOr<Tensor> ScaleFilter(const Tensor& filter,
                             const WeightChannels& channels,
                             const Numbers& scale) {
  PF_ASSIGN_OR_RETURN(Tensor scaled,
                      Tensor::Create(filter.type(), filter.shape()));
  DispatchFloat(filter.type(), [&]<typename T>(T) {
    channels.ForEachRun([&](int64_t channel, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        scaled.mutable_data<T>()[i] = T(
            static_cast<Accumulator<T>>(scale[channel] * filter.data<T>()[i]));
      }
    });
  });
  return scaled;
}

bool IsProduct(const Node& node) {
  return node.traits.layer == LayerKind::kFullyConnected;
}

class ChannelFolder {
 public:
  ChannelFolder(Graph& graph, std::optional<DataType> precision)
      : graph_(graph),
        precision_(precision),
        readers_(graph),
        folded_(graph.nodes().size()) {}

  Status Run() {
    std::vector<Node> nodes;
    for (size_t i = 0; i < graph_.nodes().size(); ++i) {
      if (folded_[i]) continue;
      Node& node = nodes.emplace_back(graph_.nodes()[i]);
      if (node.IsLayer()) {
        PF_RETURN_IF_ERROR(FoldIntoLayer(node));
      } else if (node.traits.acts_as == ActsAs::kGroupNorm ||
                 node.traits.acts_as == ActsAs::kLayerNorm) {
        PF_RETURN_IF_ERROR(FoldIntoNorm(node));
      } else if (node.traits.channel_affine != nullptr &&
                 node.traits.layout == LayoutRule::kOrderArgument) {
        PF_RETURN_IF_ERROR(FoldIntoAffine(i, node));
      }
    }
    graph_.SetNodes(std::move(nodes));
    return OkStatus();
  }

 private:
  StatusOr<Numbers> NumbersOf(ValueId id) const {
    return graph_.value(id).data->ToValues();
  }

  // An empty chain from `start`, if the node's channels are known.
  std::optional<Chain> StartChain(const Node& node, ValueId start) const {
    const ValueType& image = graph_.type(node.outputs[0]);
    if (!image.element || !IsFloat(*image.element) || image.rank() < 2U) {
      return std::nullopt;
    }
    const bool has_order =
        !IsProduct(node) && node.traits.acts_as != ActsAs::kLayerNorm;
    const size_t rank = image.shape->size();
    const size_t axis = has_order ? node.ChannelAxis(rank) : rank - 1;
    if ((*image.shape)[axis] == kUnknownSize) return std::nullopt;
    return Chain(start, axis, (*image.shape)[axis]);
  }

  // Adds the node, which reads the chain's end, if it is such an operator.
  StatusOr<bool> Append(size_t index, Chain& chain) const {
    const Node& node = graph_.nodes()[index];
    if (node.inputs[0] != chain.end) return false;
    PF_ASSIGN_OR_RETURN(
        const std::optional<ChannelAffine> affine,
        AffineOf(graph_, node, chain.axis, std::ssize(chain.scale)));
    if (!affine) return false;
    chain.Then(*affine);
    chain.end = node.outputs[0];
    chain.nodes.push_back(index);
    return true;
  }

  Status Extend(Chain& chain) const {
    while (const std::optional<size_t> reader = readers_.Sole(chain.end)) {
      PF_ASSIGN_OR_RETURN(const bool appended, Append(*reader, chain));
      if (!appended) break;
    }
    return OkStatus();
  }

  // Whether the chain, applied to `weights`, gives parameters that `type`
  // holds. A tiny shift is harmless, as the result is rounded no finer.
  StatusOr<bool> FitsIn(DataType type, const Chain& chain,
                        const Tensor& weights,
                        const WeightChannels& channels) const {
    const Shape shape = {std::ssize(chain.shift)};
    PF_ASSIGN_OR_RETURN(
        const Tensor shift,
        Tensor::FromValues(DataType::kFloat64, shape, chain.shift));
    const bool fits =
        FitIn(type, weights, channels, chain.scale) == RangeFit::kFits &&
        FitIn(type, shift, WeightChannels(shape)) != RangeFit::kOverflows;
    VLOG_IF(1, !fits) << "'" << graph_.value(chain.end).name
                      << "' is not folded: its parameters would leave the "
                      << "range of " << type;
    return fits;
  }

  // Makes `node` the operator `def` of its first input, `factors` and the
  // chain's shift, in place of the chain's nodes.
  Status Absorb(const Chain& chain, OperatorDef def, Tensor factors,
                const char* factors_suffix, Node& node) {
    PF_ASSIGN_OR_RETURN(
        Tensor bias,
        Tensor::FromValues(factors.type(), {std::ssize(chain.shift)},
                           chain.shift));
    const std::string& name = graph_.value(chain.end).name;
    std::vector<ValueId> inputs = {
        node.inputs[0],
        graph_.AddConstant(name + factors_suffix, std::move(factors)),
        graph_.AddConstant(name + "_bias", std::move(bias))};
    PF_ASSIGN_OR_RETURN(
        node, graph_.MakeNode(std::move(def), std::move(inputs), {chain.end}));
    for (const size_t index : chain.nodes) folded_[index] = true;
    return OkStatus();
  }

  Status FoldIntoLayer(Node& conv) {
    if ((IsProduct(conv)
             ? conv.args.Int("axis_w") != 1
             : !HasBatchAxis(graph_, conv) || conv.HasActivation()) ||
        conv.inputs.size() > 3 || !ReadsConstants(graph_, conv, 1)) {
      return OkStatus();
    }
    std::optional<Chain> chain = StartChain(conv, conv.outputs[0]);
    if (!chain) return OkStatus();
    if (conv.inputs.size() > 2) {
      PF_ASSIGN_OR_RETURN(Numbers bias, NumbersOf(conv.inputs[2]));
      if (bias.size() != chain->shift.size()) return OkStatus();
      chain->shift = std::move(bias);
    }
    PF_RETURN_IF_ERROR(Extend(*chain));
    if (chain->nodes.empty()) return OkStatus();

    PF_ASSIGN_OR_RETURN(const auto given,
                        ConstantOnCpu(graph_, conv.inputs[1]));
    const std::optional<WeightChannels> channels =
        FilterChannels(conv, given->shape());
    if (!channels || !IsFloat(given->type())) return OkStatus();
    const DataType type = given->type() == DataType::kFloat32
                              ? precision_.value_or(given->type())
                              : given->type();
    PF_ASSIGN_OR_RETURN(const bool fits,
                        FitsIn(type, *chain, *given, *channels));
    if (!fits) return OkStatus();
    PF_ASSIGN_OR_RETURN(Tensor filter,
                        ScaleFilter(*given, *channels, chain->scale));
    return Absorb(*chain, conv.def(), std::move(filter), "_filter", conv);
  }

  // The parameters must have one value for each channel, or be absent.
  Status FoldIntoNorm(Node& norm) {
    std::optional<Chain> chain = StartChain(norm, norm.outputs[0]);
    if (!chain || norm.outputs.size() > 1 || norm.inputs.size() > 3 ||
        !ReadsConstants(graph_, norm, 1)) {
      return OkStatus();
    }
    if (norm.traits.acts_as == ActsAs::kLayerNorm &&
        norm.args.Int("axis") != -1 &&
        !std::cmp_equal(norm.args.Int("axis"), chain->axis)) {
      return OkStatus();
    }
    for (size_t i = 1; i < norm.inputs.size(); ++i) {
      PF_ASSIGN_OR_RETURN(Numbers given, NumbersOf(norm.inputs[i]));
      if (given.size() != chain->scale.size()) return OkStatus();
      (i == 1 ? chain->scale : chain->shift) = std::move(given);
    }
    PF_RETURN_IF_ERROR(Extend(*chain));
    if (chain->nodes.empty()) return OkStatus();
    return AbsorbAsLists(*chain, norm.def(), norm);
  }

  Status FoldIntoAffine(size_t index, Node& head) {
    std::optional<Chain> chain = StartChain(head, head.inputs[0]);
    if (!chain || head.outputs.size() != 1) return OkStatus();
    PF_ASSIGN_OR_RETURN(const bool appended, Append(index, *chain));
    if (appended) PF_RETURN_IF_ERROR(Extend(*chain));
    if (chain->nodes.size() < 2) return OkStatus();
    OperatorDef def = OperatorOfType("AffineChannel");
    ArgumentEditor(&def).SetString("order", head.args.String("order"));
    return AbsorbAsLists(*chain, std::move(def), head);
  }

  // As Absorb, with the chain's scale as the factors, if they fit.
  Status AbsorbAsLists(const Chain& chain, OperatorDef def, Node& head) {
    const DataType type =
        AccumulatorType(*graph_.type(head.outputs[0]).element);
    const Shape shape = {std::ssize(chain.scale)};
    PF_ASSIGN_OR_RETURN(const Tensor ones,
                        Tensor::FromValues(type, shape, Numbers(shape[0], 1)));
    PF_ASSIGN_OR_RETURN(const bool fits,
                        FitsIn(type, chain, ones, {shape, 0, 1}));
    if (!fits) return OkStatus();
    PF_ASSIGN_OR_RETURN(Tensor scale,
                        Tensor::FromValues(type, shape, chain.scale));
    return Absorb(chain, std::move(def), std::move(scale), "_scale", head);
  }

  Graph& graph_;
  std::optional<DataType> precision_;
  Readers readers_;
  std::vector<bool> folded_;
};

}  // namespace

Status FoldChannelArithmetic(Graph& graph, std::optional<DataType> precision) {
  return ChannelFolder(graph, precision).Run();
}

}  // namespace portafilter
