// portafilter grad
#include <algorithm>
#include <utility>

#include "operators/training/gradient_net.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/optimized_net.h"
#include "tools/cli/overwrite.h"

DEFINE_string(loss, "", "The blob to differentiate. Required.");
DEFINE_string(wrt, "",
              "BLOB,... whose gradients are wanted; by default all inputs.");

namespace portafilter {
namespace {

StatusOr<NetDef> ForwardNet(const Registry& registry) {
  if (FLAGS_precision.empty()) return ReadNetFromFlags(registry);
  PF_ASSIGN_OR_RETURN(const OptimizeOptions passes, PassesFromFlags());
  PF_ASSIGN_OR_RETURN(LoadedNet loaded,
                      LoadNetFromFlags(registry, Device::Cpu()));
  PF_RETURN_IF_ERROR(
      KeepOnlyLoss(FLAGS_loss, loaded.def).WithContext(FLAGS_net));
  const std::vector<std::string> all = loaded.workspace.Names();
  StatusOr<OptimizedNet> lowered =
      OptimizeNet(registry, loaded.def, loaded.workspace,
                  {all.begin(), all.end()}, ForDifferentiation(passes));
  PF_RETURN_IF_ERROR(Explained(loaded, lowered.status()));
  return std::move(lowered->net);
}

Status Grad(const Registry& registry, Words /*words*/) {
  PF_RETURN_IF_ERROR(CheckNetOutputSparesTheInputs());
  if (FLAGS_loss.empty()) return InvalidArgument("--loss BLOB is required");
  PF_ASSIGN_OR_RETURN(NetDef net, ForwardNet(registry));
  net.clear_external_output();
  const std::vector<std::string> named = StrSplit(FLAGS_wrt, ',');
  const StatusOr<GradientNet> built = BuildGradientNet(
      registry, net, FLAGS_loss,
      named.empty() ? InputsOf(registry, net).required : named);
  PF_RETURN_IF_ERROR(built.status().WithContext(FLAGS_net));
  for (const std::string& blob : named) {
    if (built->gradients.contains(blob)) continue;
    return InvalidArgument("--wrt: no gradient flows to '", blob, "'");
  }
  std::string comment;
  for (const auto& [blob, gradient] : built->gradients) {
    std::string line = StrCat("# The gradient of ", blob, " is ", gradient);
    std::replace(line.begin(), line.end(), '\n', ' ');
    comment += line + "\n";
  }
  StagedFiles no_companions;
  return WriteNetToOutput(built->net, comment, no_companions);
}

}  // namespace

Command GradCommand() {
  return {.name = "grad",
          .usage = "--net FILE --loss BLOB [FLAGS]",
          .summary = "Writes a net that computes a loss and its gradients.",
          .flags = NetFlagsAnd({"loss", "wrt", "output", "precision"}),
          .run = Grad};
}

}  // namespace portafilter
