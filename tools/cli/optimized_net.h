// Applies --optimize and --precision to a loaded net.
#ifndef PORTAFILTER_TOOLS_CLI_OPTIMIZED_NET_H_
#define PORTAFILTER_TOOLS_CLI_OPTIMIZED_NET_H_

#include "operators/optimize/predictor.h"
#include "tools/cli/loaded_net.h"

namespace portafilter {

StatusOr<OptimizeOptions> PassesFromFlags();

// Takes the net's workspace.
StatusOr<Predictor> PredictorFromFlags(const Registry& registry,
                                       LoadedNet& loaded);

// Rewrites the net, and adds its new constants to the workspace, on the CPU.
Status OptimizeFromFlags(const Registry& registry, LoadedNet& loaded,
                         bool only_to_run = false);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_CLI_OPTIMIZED_NET_H_
