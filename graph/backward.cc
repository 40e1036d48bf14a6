#include "graph/backward.h"

#include <utility>

#include "graph/differentiate.h"
#include "graph/formats/netdef.h"

namespace portafilter {

StatusOr<NetDef> WithoutOverwrites(const Registry& registry, NetDef net) {
  NetDef header = HeaderOf(net);
  PF_ASSIGN_OR_RETURN(Graph graph, ImportNetDef(registry, std::move(net)));
  PF_RETURN_IF_ERROR(Unpin(graph));
  if (header.external_output().empty()) graph.SetOutputs({});
  return ExportNetDef(graph, std::move(header));
}

StatusOr<Backward> BuildBackward(const Registry& registry, NetDef net,
                                 const std::vector<std::string>& wanted) {
  if (net.external_output().empty()) {
    return InvalidArgument("the net has no external_output to differentiate");
  }
  NetDef header = HeaderOf(net);
  PF_ASSIGN_OR_RETURN(Graph graph, ImportNetDef(registry, std::move(net)));
  PF_RETURN_IF_ERROR(Unpin(graph));
  std::vector<ValueId> values;
  for (const std::string& blob : wanted) {
    if (const auto id = graph.Find(blob)) values.push_back(*id);
  }
  PF_ASSIGN_OR_RETURN(const Derivative derivative,
                      Differentiate(graph, values));

  Backward result;
  if (header.has_device_option()) {
    *result.backward.mutable_device_option() = header.device_option();
  }
  result.forward = ExportNetDef(graph, std::move(header));
  ExportNodes(graph, derivative.nodes, result.backward);
  for (const ValueId seed : derivative.seeds) {
    result.output_gradients.push_back(graph.value(seed).blob());
  }
  for (const auto& [id, gradient] : derivative.gradients) {
    result.gradients[graph.value(id).name] = graph.value(gradient).blob();
  }
  return result;
}

}  // namespace portafilter
