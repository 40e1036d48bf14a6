#include "graph/passes/passes.h"

#include "graph/inference.h"

namespace portafilter {

Status RunPasses(Graph& graph, const OptimizeOptions& options) {
  if (options.fold) {
    PF_RETURN_IF_ERROR(FoldConstants(graph));
    PF_RETURN_IF_ERROR(FoldChannelArithmetic(graph, options.precision));
  }
  if (options.fuse) PF_RETURN_IF_ERROR(FuseEpilogues(graph));
  // Before the layout, which then has half the bytes to move.
  if (options.precision) {
    PF_RETURN_IF_ERROR(LowerPrecision(graph, *options.precision));
  }
  if (options.channels_last) {
    PF_RETURN_IF_ERROR(
        KeepChannelsLast(graph, options.repack_variable_filters));
  }
  // A pass types the values that it adds. The schemas check that, once.
  for (const Node& node : graph.nodes()) {
    const Status status = InferNode(graph, node);
    if (!status.ok()) return InternalError("a pass broke the net: ", status);
  }
  return OkStatus();
}

}  // namespace portafilter
