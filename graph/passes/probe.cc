#include "graph/passes/probe.h"

#include "core/operator_instance.h"

namespace portafilter {
namespace {

StatusOr<Tensor> Widened(const Tensor& constant) {
  if (!IsFloat(constant.type())) return constant.CopyTo(Device::Cpu());
  PF_ASSIGN_OR_RETURN(const std::vector<double> values, constant.ToValues());
  return Tensor::FromValues(DataType::kFloat64, constant.shape(), values);
}

}  // namespace

Status Probe(const Graph& graph, const std::vector<size_t>& nodes,
             std::map<ValueId, Tensor>& values) {
  for (const size_t index : nodes) {
    const Node& node = graph.nodes()[index];
    std::vector<const Tensor*> inputs;
    for (const ValueId id : node.inputs) {
      if (!values.contains(id)) {
        PF_ASSIGN_OR_RETURN(values[id], Widened(*graph.value(id).data));
      }
      inputs.push_back(&values[id]);
    }
    PF_ASSIGN_OR_RETURN(OperatorInstance instance,
                        OperatorInstance::Create(graph.registry(), *node.schema,
                                                 node.args, Device::Cpu()));
    Tensor* const output = &values[node.outputs[0]];
    PF_RETURN_IF_ERROR(instance.Run(inputs, {&output, 1}));
  }
  return OkStatus();
}

double ToleranceOf(const Graph& graph, const std::vector<size_t>& nodes,
                   DataType type) {
  if (type == DataType::kFloat64) return 0x1p-48;
  for (const size_t index : nodes) {
    for (const ValueId id : graph.nodes()[index].inputs) {
      if (!graph.value(id).is_constant) continue;
      if (graph.type(id).element == DataType::kFloat16) return 0x1p-11;
      if (graph.type(id).element == DataType::kBFloat16) return 0x1p-8;
    }
  }
  return 0x1p-22;
}

}  // namespace portafilter
