#include "graph/passes/constants.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/operator_instance.h"

namespace portafilter {
namespace {

// A tensor whose elements must not be read.
StatusOr<std::shared_ptr<const Tensor>> OutlineOf(const ValueType& type) {
  static double nothing;
  PF_ASSIGN_OR_RETURN(
      Tensor outline,
      Tensor::Borrow(&nothing, *type.element, *type.shape, Device::Cpu()));
  return std::make_shared<const Tensor>(std::move(outline));
}

}  // namespace

StatusOr<std::shared_ptr<const Tensor>> ConstantOnCpu(const Graph& graph,
                                                      ValueId id) {
  const std::shared_ptr<const Tensor>& data = graph.value(id).data;
  if (data->device().is_cpu()) return data;
  PF_ASSIGN_OR_RETURN(Tensor copy, data->CopyTo(Device::Cpu()));
  return std::make_shared<const Tensor>(std::move(copy));
}

bool ReadsConstants(const Graph& graph, const Node& node, size_t first) {
  return std::ranges::all_of(
      std::span(node.inputs).subspan(first),
      [&](ValueId id) { return graph.value(id).is_constant; });
}

bool IsScalar(const Value& value) {
  return value.is_constant && value.data->size() == 1 &&
         IsFloat(value.data->type());
}

StatusOr<ValueId> AddList(Graph& graph, const std::string& base, DataType type,
                          const std::vector<double>& values) {
  PF_ASSIGN_OR_RETURN(Tensor list,
                      Tensor::FromValues(type, {std::ssize(values)}, values));
  return graph.AddConstant(base, std::move(list));
}

bool RunsOnCpu(const Graph& graph, const Node& node) {
  return node.IsPure() &&
         !graph.registry().Engines(node.schema->type, DeviceType::kCpu).empty();
}

Status Precompute(Graph& graph, const Node& node) {
  std::vector<std::shared_ptr<const Tensor>> owners;
  std::vector<const Tensor*> inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId id = node.inputs[i];
    PF_ASSIGN_OR_RETURN(owners.emplace_back(), node.ReadsElements(i)
                                                   ? ConstantOnCpu(graph, id)
                                                   : OutlineOf(graph.type(id)));
    inputs.push_back(owners.back().get());
  }
  std::vector<Tensor> results(node.outputs.size());
  std::vector<Tensor*> outputs;
  outputs.reserve(results.size());
  for (Tensor& result : results) outputs.push_back(&result);

  PF_ASSIGN_OR_RETURN(OperatorInstance instance,
                      OperatorInstance::Create(graph.registry(), *node.schema,
                                               node.args, Device::Cpu()));
  PF_RETURN_IF_ERROR(instance.Run(inputs, outputs));
  for (size_t i = 0; i < results.size(); ++i) {
    graph.MakeConstant(node.outputs[i], std::move(results[i]));
  }
  return OkStatus();
}

}  // namespace portafilter
