#include <cmath>
#include <vector>

#include "core/argument_editor.h"
#include "core/log.h"
#include "core/operator_instance.h"
#include "graph/passes/constants.h"
#include "graph/passes/form_changer.h"
#include "graph/passes/passes.h"
#include "graph/passes/readers.h"
#include "graph/passes/weight_range.h"

namespace portafilter {
namespace {

OperatorDef CastTo(TensorProto::DataType type) {
  OperatorDef cast = OperatorOfType("Cast");
  ArgumentEditor(&cast).SetInt("to", type);
  return cast;
}

FormChanger::Form FormOf(DataType type) {
  const bool half = type == DataType::kFloat16;
  return {half ? "_f16" : "_bf16",
          CastTo(half ? TensorProto::FLOAT16 : TensorProto::BFLOAT16),
          CastTo(TensorProto::FLOAT), [type](ValueType lowered) {
            lowered.element = type;
            return lowered;
          }};
}

// Attention's weights, which only a product reads.
bool IsRoundedAnyway(const Graph& graph, const Readers& readers,
                     const Node& node) {
  if (node.traits.acts_as != ActsAs::kSoftmax) return false;
  const std::optional<size_t> reader = readers.Sole(node.outputs[0]);
  return reader &&
         graph.nodes()[*reader].traits.acts_as == ActsAs::kBatchMatMul;
}

// The inputs that go to 16 bits if the node does. None if it cannot.
std::vector<size_t> InputsToLower(const Graph& graph, const Readers& readers,
                                  const Node& node) {
  if (node.outputs.empty() ||
      !(node.traits.sixteen_bits || IsRoundedAnyway(graph, readers, node)))
    return {};
  const std::optional<DataType> result = graph.type(node.outputs[0]).element;
  if (!result && node.IsLayer()) {
    WarnOnce(StrCat(DescribeOperator(node.def()),
                    " keeps its precision: its type is not known until the "
                    "net runs"));
  }
  if (result != DataType::kFloat32) return {};
  if (node.traits.float32_parameters) return node.ImageInputs();
  std::vector<size_t> inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.ReadsSizes(i)) continue;
    // An input of unknown type must have the result's.
    if (graph.type(node.inputs[i]).element.value_or(*result) == *result) {
      inputs.push_back(i);
    }
  }
  return inputs;
}

// Whether one of those inputs is a constant that `type` is too coarse for.
StatusOr<bool> Underflows(const Graph& graph, const Node& node,
                          const std::vector<size_t>& inputs, DataType type) {
  for (const size_t i : inputs) {
    const Value& input = graph.value(node.inputs[i]);
    // A tiny bias is harmless, as the result is rounded no finer.
    if (!input.is_constant || (node.IsLayer() && i > 1)) continue;
    PF_ASSIGN_OR_RETURN(const auto weights,
                        ConstantOnCpu(graph, node.inputs[i]));
    WeightChannels channels(weights->shape());
    if (node.IsLayer() && i == 1) {
      channels = FilterChannels(node, weights->shape()).value_or(channels);
    }
    if (FitIn(type, *weights, channels) != RangeFit::kUnderflows) continue;
    WarnOnce(StrCat(DescribeOperator(node.def()), " stays in float32: '",
                    input.name, "' is too small for ", type));
    return true;
  }
  return false;
}

Status CheckNoOverflow(const Graph& graph, ValueId constant, ValueId lowered) {
  PF_ASSIGN_OR_RETURN(const auto wide, ConstantOnCpu(graph, constant));
  const Tensor& narrow = *graph.value(lowered).data;
  return DispatchFloat(narrow.type(), [&]<typename T>(T) {
    for (int64_t i = 0; i < wide->size(); ++i) {
      const float value = wide->data<float>()[i];
      if (std::isinf(static_cast<float>(narrow.data<T>()[i])) &&
          !std::isinf(value)) {
        return InvalidArgument("'", graph.value(constant).name, "' holds ",
                               value, ", which is too large for ",
                               narrow.type());
      }
    }
    return OkStatus();
  });
}

}  // namespace

Status LowerPrecision(Graph& graph, DataType type) {
  if (type != DataType::kFloat16 && type != DataType::kBFloat16) {
    return InvalidArgument("the precision is ", type,
                           "; expected float16 or bfloat16");
  }
  const Readers readers(graph);
  FormChanger forms(graph, FormOf(type));
  for (const Node& node : graph.nodes()) {
    const std::vector<size_t> inputs = InputsToLower(graph, readers, node);
    // Only a layer gains enough to pay for a conversion.
    bool lowers =
        node.IsLayer() ? !inputs.empty() : forms.ReadsChanged(node, inputs);
    if (lowers) {
      PF_ASSIGN_OR_RETURN(const bool underflows,
                          Underflows(graph, node, inputs, type));
      lowers = !underflows;
    }
    PF_RETURN_IF_ERROR(
        lowers ? forms.Change(node, node.def(), inputs, node.ImageOutputs())
               : forms.Keep(node));
  }
  for (ValueId id = 0; id < graph.num_values(); ++id) {
    const std::optional<ValueId> lowered = forms.CounterpartOf(id);
    if (lowered && graph.value(id).is_constant) {
      PF_RETURN_IF_ERROR(CheckNoOverflow(graph, id, *lowered));
    }
  }
  forms.Finish();
  return OkStatus();
}

}  // namespace portafilter
