// portafilter optimize
#include "core/io/checkpoint.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/optimized_net.h"

DEFINE_string(output_weights, "",
              "A safetensors file for the weights that the new net reads.");

namespace portafilter {
namespace {

// The new weights are of no use to the old net, so they must not replace its.
Status CheckPaths() {
  PF_RETURN_IF_ERROR(CheckSparesTheNets("--output", FLAGS_output));
  PF_RETURN_IF_ERROR(
      CheckSparesTheNets("--output_weights", FLAGS_output_weights));
  for (const std::string& item :
       StrSplit(StrCat(FLAGS_weights, ",", FLAGS_input), ',')) {
    for (const std::string& path : {item, item.substr(item.find('=') + 1)}) {
      if (IsSameFile(path, FLAGS_output) ||
          IsSameFile(path, FLAGS_output_weights)) {
        return InvalidArgument("the result would overwrite ", path);
      }
    }
  }
  if (FLAGS_output_weights.empty() ||
      (FLAGS_output != FLAGS_output_weights &&
       !IsSameFile(FLAGS_output, FLAGS_output_weights))) {
    return OkStatus();
  }
  return InvalidArgument("--output and --output_weights are the same file");
}

Status Optimize(const Registry& registry, Words /*words*/) {
  PF_RETURN_IF_ERROR(CheckPaths());
  PF_ASSIGN_OR_RETURN(LoadedNet loaded,
                      LoadNetFromFlags(registry, Device::Cpu()));
  const int before = loaded.def.op_size();
  const size_t given = loaded.workspace.Names().size();
  PF_RETURN_IF_ERROR(OptimizeFromFlags(registry, loaded));

  if (!FLAGS_output_weights.empty()) {
    std::vector<std::string> weights = InputsOf(registry, loaded.def).required;
    std::erase_if(weights,
                  [&](auto& blob) { return loaded.variables.contains(blob); });
    PF_RETURN_IF_ERROR(
        SaveBlobs(loaded.workspace, weights, FLAGS_output_weights));
  } else if (loaded.workspace.Names().size() > given) {
    Notice("the new net reads new weights; --output_weights writes them");
  }
  PF_RETURN_IF_ERROR(WriteNetToOutput(loaded.def));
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
