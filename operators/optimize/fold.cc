#include <cmath>
#include <utility>

#include "core/argument_editor.h"
#include "glog/logging.h"
#include "operators/arithmetic/broadcast.h"
#include "operators/common/arrays.h"
#include "operators/optimize/draft.h"
#include "operators/optimize/passes.h"

namespace portafilter {
namespace {

using Values = std::vector<double>;

// A run of operators that maps each channel's x to x * scale + shift.
struct Chain {
  std::string end;  // The blob that holds the result.
  size_t axis = 0;  // Of the channels.
  Values scale;
  Values shift;
  std::vector<size_t> nodes;

  // Either has one value for each channel, or one for all.
  void Then(const Values& factors, const Values& terms) {
    for (size_t c = 0; c < scale.size(); ++c) {
      const double factor = factors[c % factors.size()];
      scale[c] *= factor;
      shift[c] = shift[c] * factor + terms[c % terms.size()];
    }
  }
};

size_t ChannelAxis(const Node& node) {
  return node.IsChannelsFirst() ? 1 : node.outputs[0].shape.size() - 1;
}

Chain EmptyChain(const Node& node, const std::string& start) {
  const size_t axis = ChannelAxis(node);
  const int64_t channels = node.outputs[0].shape[axis];
  return {start, axis, Values(channels, 1), Values(channels, 0)};
}

bool HasConstantParameters(const Draft& draft, const Node& node) {
  const auto& inputs = node.def().input();
  return std::all_of(inputs.begin() + 1, inputs.end(),
                     [&](const auto& blob) { return draft.IsConstant(blob); });
}

StatusOr<Values> ValuesOf(Draft& draft, const Node& node, int input) {
  PF_ASSIGN_OR_RETURN(const Tensor* tensor,
                      draft.Constant(node.def().input(input)));
  return tensor->ToValues();
}

// Whether a Mul or Add repeats its B along all but the channel axis.
bool HasPerChannelOperand(const Node& node, size_t axis) {
  const Shape& data = node.inputs[0].shape;
  StatusOr<Broadcast> shapes =
      AlignOperands(node.args, data, node.inputs[1].shape);
  if (!shapes.ok() || shapes->result != data) return false;
  shapes->b[axis] = 1;
  return NumElements(shapes->b) == 1;
}

// Adds the node, which reads the chain's end, if it is such an operator.
StatusOr<bool> Append(Draft& draft, size_t index, Chain& chain) {
  const Node& node = draft.nodes()[index];
  if (node.def().input(0) != chain.end || !HasConstantParameters(draft, node)) {
    return false;
  }
  if (node.Is({"Scale"})) {
    chain.Then({static_cast<float>(node.args.Float("scale"))}, {0});
  } else if (node.Is({"Mul", "Add"}) &&
             HasPerChannelOperand(node, chain.axis)) {
    PF_ASSIGN_OR_RETURN(const Values operand, ValuesOf(draft, node, 1));
    const bool adds = node.Is({"Add"});
    chain.Then(adds ? Values{1} : operand, adds ? operand : Values{0});
  } else if ((node.Is({"AffineChannel"}) || node.IsTestBatchNorm()) &&
             ChannelAxis(node) == chain.axis) {
    PF_ASSIGN_OR_RETURN(Values scale, ValuesOf(draft, node, 1));
    PF_ASSIGN_OR_RETURN(Values shift, ValuesOf(draft, node, 2));
    if (node.IsTestBatchNorm()) {
      PF_ASSIGN_OR_RETURN(const Values mean, ValuesOf(draft, node, 3));
      PF_ASSIGN_OR_RETURN(const Values variance, ValuesOf(draft, node, 4));
      for (size_t c = 0; c < scale.size(); ++c) {
        scale[c] /= std::sqrt(variance[c] + node.args.Float("epsilon"));
        shift[c] -= mean[c] * scale[c];
      }
    }
    chain.Then(scale, shift);
  } else {
    return false;
  }
  chain.end = node.def().output(0);
  chain.nodes.push_back(index);
  return true;
}

Status Extend(Draft& draft, Chain& chain) {
  while (const std::optional<size_t> reader = draft.SoleReader(chain.end)) {
    PF_ASSIGN_OR_RETURN(const bool appended, Append(draft, *reader, chain));
    if (!appended) break;
  }
  return OkStatus();
}

// Whether the chain, applied to `weights`, gives parameters that `type` holds.
// A tiny shift is harmless, as the result is rounded no finer.
StatusOr<bool> FitsIn(DataType type, const Chain& chain, const Tensor& weights,
                      const WeightChannels& channels) {
  const Shape shape = {std::ssize(chain.shift)};
  PF_ASSIGN_OR_RETURN(
      const Tensor shift,
      Tensor::FromValues(DataType::kFloat64, shape, chain.shift));
  const bool fits =
      FitIn(type, weights, channels, chain.scale) == RangeFit::kFits &&
      FitIn(type, shift, WeightChannels(shape)) != RangeFit::kOverflows;
  VLOG_IF(1, !fits) << "'" << chain.end << "' is not folded: its parameters "
                    << "would leave the range of " << type;
  return fits;
}

// The filter with each output channel's weights scaled.
StatusOr<Tensor> ScaleFilter(const Tensor& filter,
                             const WeightChannels& channels,
                             const Values& scale) {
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

// Each of these two rewrites `def`, and returns the nodes that it takes over.
// New parameters that do not fit their type leave everything as it is.

StatusOr<std::vector<size_t>> FoldIntoConvolution(
    Draft& draft, const Node& conv, std::optional<DataType> precision,
    OperatorDef& def) {
  Chain chain = EmptyChain(conv, def.output(0));
  if (def.input_size() > 2) {
    PF_ASSIGN_OR_RETURN(chain.shift, ValuesOf(draft, conv, 2));
  }
  PF_RETURN_IF_ERROR(Extend(draft, chain));
  if (chain.nodes.empty()) return chain.nodes;
  PF_ASSIGN_OR_RETURN(const Tensor* given, draft.Constant(def.input(1)));
  const WeightChannels channels = conv.FilterChannels();
  const DataType type = given->type() == DataType::kFloat32
                            ? precision.value_or(given->type())
                            : given->type();
  PF_ASSIGN_OR_RETURN(const bool fits, FitsIn(type, chain, *given, channels));
  if (!fits) return std::vector<size_t>();
  PF_ASSIGN_OR_RETURN(Tensor filter,
                      ScaleFilter(*given, channels, chain.scale));
  PF_ASSIGN_OR_RETURN(
      Tensor bias, Tensor::FromValues(filter.type(), {std::ssize(chain.shift)},
                                      chain.shift));
  if (def.input_size() == 2) def.add_input();
  def.set_input(1, draft.AddConstant(chain.end + "_filter", std::move(filter)));
  def.set_input(2, draft.AddConstant(chain.end + "_bias", std::move(bias)));
  def.set_output(0, chain.end);
  return chain.nodes;
}

StatusOr<std::vector<size_t>> FoldIntoAffine(Draft& draft, size_t index,
                                             OperatorDef& def) {
  const Node& head = draft.nodes()[index];
  Chain chain = EmptyChain(head, def.input(0));
  PF_ASSIGN_OR_RETURN(const bool appended, Append(draft, index, chain));
  if (appended) PF_RETURN_IF_ERROR(Extend(draft, chain));
  if (chain.nodes.size() < 2) return std::vector<size_t>();
  const DataType type = AccumulatorType(head.inputs[0].type);
  const Shape shape = {std::ssize(chain.scale)};
  PF_ASSIGN_OR_RETURN(const Tensor ones,
                      Tensor::FromValues(type, shape, Values(shape[0], 1)));
  PF_ASSIGN_OR_RETURN(const bool fits,
                      FitsIn(type, chain, ones, {shape, 0, 1}));
  if (!fits) return std::vector<size_t>();
  PF_ASSIGN_OR_RETURN(Tensor scale,
                      Tensor::FromValues(type, shape, chain.scale));
  PF_ASSIGN_OR_RETURN(Tensor bias,
                      Tensor::FromValues(type, shape, chain.shift));
  def = MakeOperatorDef(
      "AffineChannel",
      {def.input(0), draft.AddConstant(chain.end + "_scale", std::move(scale)),
       draft.AddConstant(chain.end + "_bias", std::move(bias))},
      chain.end);
  ArgumentEditor(&def).SetString("order", head.args.String("order"));
  return chain.nodes;
}

}  // namespace

Status FoldChannelArithmetic(Draft& draft, std::optional<DataType> precision) {
  std::vector<OperatorDef> ops;
  std::set<size_t> folded;
  for (size_t i = 0; i < draft.nodes().size(); ++i) {
    if (folded.contains(i)) continue;
    const Node& node = draft.nodes()[i];
    OperatorDef& def = ops.emplace_back(node.def());
    std::vector<size_t> taken;
    if (node.IsConvolution() && node.HasBatchAxis() && !node.HasActivation() &&
        def.input_size() < 4 && HasConstantParameters(draft, node)) {
      PF_ASSIGN_OR_RETURN(taken,
                          FoldIntoConvolution(draft, node, precision, def));
    } else if (node.Is({"AffineChannel"}) || node.IsTestBatchNorm()) {
      PF_ASSIGN_OR_RETURN(taken, FoldIntoAffine(draft, i, def));
    }
    folded.insert(taken.begin(), taken.end());
  }
  return draft.Replace(std::move(ops));
}

}  // namespace portafilter
