#include "tools/cli/optimized_net.h"

#include <map>
#include <utility>

#include "operators/conv/problem.h"
#include "tools/cli/flags.h"

namespace portafilter {

StatusOr<OptimizeOptions> PassesFromFlags() {
  OptimizeOptions passes = {.fold = FLAGS_optimize,
                            .fuse = FLAGS_optimize,
                            .channels_last = FLAGS_optimize};
  if (FLAGS_precision.empty()) return passes;
  const StatusOr<DataType> type = ParseShortTypeName(ToLower(FLAGS_precision));
  if (!type.ok() || SizeOf(*type) != 2) {
    return InvalidArgument("--precision is '", FLAGS_precision,
                           "'; expected f16 or bf16 (float16 or bfloat16)");
  }
  passes.precision = *type;
  return passes;
}

StatusOr<Predictor> PredictorFromFlags(const Registry& registry,
                                       LoadedNet& loaded) {
  PF_ASSIGN_OR_RETURN(const OptimizeOptions passes, PassesFromFlags());
  std::map<std::string, Tensor> inputs;
  for (const std::string& blob : loaded.variables) {
    inputs[blob] = std::exchange(loaded.workspace.GetOrCreate(blob), {});
  }
  PF_ASSIGN_OR_RETURN(
      Predictor predictor,
      Predictor::Create(registry, loaded.def, std::move(loaded.workspace),
                        {loaded.device, passes}));
  for (auto& [blob, tensor] : inputs) {
    PF_RETURN_IF_ERROR(predictor.Bind(blob, std::move(tensor)));
  }
  return predictor;
}

Status OptimizeFromFlags(const Registry& registry, LoadedNet& loaded,
                         bool only_to_run) {
  PF_ASSIGN_OR_RETURN(OptimizeOptions passes, PassesFromFlags());
  passes.only_to_run = only_to_run;
  StatusOr<OptimizedNet> optimized = OptimizeNet(
      registry, loaded.def, loaded.workspace, loaded.variables, passes);
  PF_RETURN_IF_ERROR(Explained(loaded, optimized.status()));
  loaded.def = std::move(optimized->net);
  for (auto& [blob, tensor] : optimized->constants) {
    loaded.workspace.Set(blob, std::move(tensor));
  }
  return OkStatus();
}

}  // namespace portafilter
