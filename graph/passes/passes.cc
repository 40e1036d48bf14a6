#include "graph/passes/passes.h"

#include "graph/inference.h"

namespace portafilter {

Status RunPasses(Graph& graph, const OptimizeOptions& options) {
  if (options.only_to_run || graph.declares_inputs())
    graph.AllowRelianceOnSizes();
  if (options.fold) {
    PF_RETURN_IF_ERROR(FoldConstants(graph));
    PF_RETURN_IF_ERROR(Simplify(graph));
    PF_RETURN_IF_ERROR(TurnProductsIntoLayers(graph));
  }
  if (options.fuse) PF_RETURN_IF_ERROR(CondenseNorms(graph));
  if (options.fold) {
    PF_RETURN_IF_ERROR(FoldChannelArithmetic(graph, options.precision));
  }
  if (options.fuse) {
    PF_RETURN_IF_ERROR(FoldIntoWindows(graph, options.precision));
    PF_RETURN_IF_ERROR(FuseEpilogues(graph));
    PF_RETURN_IF_ERROR(CondenseActivations(graph));
  }
  // Before the layout, which then has half the bytes to move.
  if (options.precision) {
    PF_RETURN_IF_ERROR(LowerPrecision(graph, *options.precision));
  }
  if (options.channels_last) {
    PF_RETURN_IF_ERROR(
        KeepChannelsLast(graph, options.repack_variable_filters));
    PF_RETURN_IF_ERROR(MergeTransposes(graph));
  }
  if (options.fuse_training_norms) PF_RETURN_IF_ERROR(FuseTrainingNorms(graph));
  if (options.fuse && options.only_to_run) {
    PF_RETURN_IF_ERROR(MoveNormSums(graph));
    PF_RETURN_IF_ERROR(FuseSteps(graph));
  }
  // A pass types the values that it adds. The schemas check that, once.
  for (const Node& node : graph.nodes()) {
    const Status status = InferNode(graph, node);
    if (!status.ok()) return InternalError("a pass broke the net: ", status);
  }
  return OkStatus();
}

}  // namespace portafilter
