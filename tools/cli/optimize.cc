// portafilter optimize
#include <unistd.h>

#include <map>

#include "core/io/safetensors.h"
#include "graph/formats/model_file.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/optimized_net.h"
#include "tools/cli/overwrite.h"

DEFINE_string(output_weights, "",
              "A safetensors file for the weights that the new net reads.");

namespace portafilter {
namespace {

// The new weights are of no use to the old net, so they must not replace its.
Status CheckPaths() {
  PF_RETURN_IF_ERROR(CheckNetOutputSparesTheInputs());
  PF_RETURN_IF_ERROR(
      CheckSparesTheInputs("--output_weights", FLAGS_output_weights));
  const bool piped = FLAGS_output.empty();
  if (IsSameFile(piped ? kStandardOutput : FLAGS_output,
                 FLAGS_output_weights)) {
    return InvalidArgument(piped ? "standard output" : "--output",
                           " and --output_weights are the same file");
  }
  return OkStatus();
}

using Weights = std::map<std::string, const Tensor*>;

StatusOr<Weights> WeightsOf(const Registry& registry, const LoadedNet& loaded) {
  Weights weights;
  for (const std::string& blob : InputsOf(registry, loaded.def).required) {
    if (loaded.variables.contains(blob)) continue;
    PF_ASSIGN_OR_RETURN(weights[blob], loaded.workspace.Get(blob));
  }
  return weights;
}

Status Write(const LoadedNet& loaded, const Weights& weights,
             bool some_are_new) {
  // Either file is of no use without the other.
  StagedFiles files;
  if (!FLAGS_output_weights.empty()) {
    PF_RETURN_IF_ERROR(StageSafetensors(FLAGS_output_weights, weights, files));
  } else if (loaded.came_with_weights) {
    if (FLAGS_output.empty() && isatty(STDOUT_FILENO) != 0) {
      return InvalidArgument(
          "a net that holds its weights is binary; add --output FILE, "
          "or --output_weights FILE for a net as text");
    }
    PF_ASSIGN_OR_RETURN(const std::string model,
                        SerializeModel(loaded.def, weights));
    return WriteToOutput(model, files);
  } else if (some_are_new) {
    Notice("the new net reads new weights; --output_weights writes them");
  }
  return WriteNetToOutput(loaded.def, "", files);
}

Status Optimize(const Registry& registry, Words /*words*/) {
  PF_RETURN_IF_ERROR(CheckPaths());
  PF_ASSIGN_OR_RETURN(LoadedNet loaded,
                      LoadNetFromFlags(registry, Device::Cpu()));
  const int before = loaded.def.op_size();
  const size_t given = loaded.workspace.Names().size();
  PF_RETURN_IF_ERROR(OptimizeFromFlags(registry, loaded));
  PF_ASSIGN_OR_RETURN(const Weights weights, WeightsOf(registry, loaded));
  PF_RETURN_IF_ERROR(
      Write(loaded, weights, loaded.workspace.Names().size() > given));
  Notice(StrCat(before, " operators became ", loaded.def.op_size()));
  return OkStatus();
}

}  // namespace

Command OptimizeCommand() {
  return {
      .name = "optimize",
      .usage = "--net FILE [FLAGS]",
      .summary = "Writes the net that `run` would run, and its weights.",
      .flags = NetFlagsAnd({"output", "output_weights", "fetch", "precision"}),
      .run = Optimize};
}

}  // namespace portafilter
