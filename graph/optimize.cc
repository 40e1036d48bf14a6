#include "graph/optimize.h"

#include <memory>
#include <utility>

#include "core/log.h"
#include "core/net_analysis.h"
#include "graph/formats/declared_inputs.h"
#include "graph/formats/netdef.h"
#include "graph/inference.h"
#include "graph/passes/passes.h"

namespace portafilter {
namespace {

Status ChooseConstants(const Workspace& blobs,
                       const std::set<std::string>& variables, Graph& graph) {
  AttachWeights({std::shared_ptr<void>(), &blobs}, graph);
  for (const ValueId id : graph.inputs()) {
    Value& input = graph.value(id);
    if (!input.is_optional) PF_RETURN_IF_ERROR(blobs.Get(input.name).status());
    if (variables.contains(input.name)) input.is_constant = false;
  }
  if (graph.declares_inputs()) return OkStatus();
  // A session optimizes again when a weight is fed. A written net cannot, so it
  // bakes in nothing that might be a placeholder.
  for (const Node& node : graph.nodes()) {
    if (!node.inputs.empty()) graph.value(node.inputs[0]).is_constant = false;
  }
  return OkStatus();
}

// A written net cannot derive values again or check assumptions. So if it has
// either, it takes only the sizes that it was optimized for.
Status FixSizesIfReliedOn(Graph& graph, NetDef& header) {
  bool relies = !graph.assumptions().empty();
  for (ValueId id = 0; id < graph.num_values(); ++id) {
    Value& value = graph.value(id);
    if (!value.derived_from) continue;
    relies = true;
    value.is_constant = value.data != nullptr;
  }
  if (!relies || !graph.declares_inputs()) return OkStatus();
  DeclaredInputs fixed;
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    if (!input.declared) continue;
    if (input.type.sizes) {
      return Unsupported("the values of input '", input.name,
                         "' decide shapes, so the net "
                         "can only be optimized as it runs");
    }
    fixed[input.name] = input.type;
    if (input.declared->shape == input.type.shape) continue;
    WarnOnce(StrCat("the optimized net takes '", input.name, "' only as ",
                    ShapeToString(*input.type.shape),
                    ": its passes relied on the sizes"));
  }
  DeclareInputs(fixed, header);
  return OkStatus();
}

}  // namespace

StatusOr<OptimizedNet> OptimizeNet(const Registry& registry, NetDef net,
                                   const Workspace& blobs,
                                   const std::set<std::string>& variables,
                                   const OptimizeOptions& options) {
  return CatchExceptions([&]() -> StatusOr<OptimizedNet> {
    NetDef header = HeaderOf(net);
    PF_ASSIGN_OR_RETURN(Graph graph,
                        ImportNetDef(registry, std::move(net), blobs.Names()));
    PF_RETURN_IF_ERROR(ChooseConstants(blobs, variables, graph));
    PF_RETURN_IF_ERROR(InferTypes(graph, {}));
    PF_RETURN_IF_ERROR(RunPasses(graph, options));
    PF_RETURN_IF_ERROR(FixSizesIfReliedOn(graph, header));

    OptimizedNet result;
    for (ValueId id = 0; id < graph.num_values(); ++id) {
      Value& value = graph.value(id);
      if (!value.is_constant || value.is_input) continue;
      if (blobs.Has(value.name)) value.name = graph.NewName(value.name);
      PF_ASSIGN_OR_RETURN(
          result.constants[value.name],
          std::exchange(value.data, nullptr)->CopyTo(Device::Cpu()));
    }
    result.net = ExportNetDef(graph, std::move(header));
    const NetInputs read = InputsOf(registry, result.net);
    result.net.mutable_external_input()->Assign(read.required.begin(),
                                                read.required.end());
    return result;
  });
}

}  // namespace portafilter
