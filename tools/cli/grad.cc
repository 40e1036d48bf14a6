// portafilter grad
#include <algorithm>

#include "operators/training/gradient_net.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/loaded_net.h"

DEFINE_string(loss, "", "The blob to differentiate. Required.");
DEFINE_string(wrt, "",
              "BLOB,... whose gradients are wanted; by default all inputs.");

namespace portafilter {
namespace {

Status Grad(const Registry& registry, Words /*words*/) {
  PF_RETURN_IF_ERROR(CheckSparesTheNets("--output", FLAGS_output));
  PF_ASSIGN_OR_RETURN(NetDef net, ReadNetFromFlags(registry));
  if (FLAGS_loss.empty()) return InvalidArgument("--loss BLOB is required");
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
  return WriteNetToOutput(built->net, comment);
}

}  // namespace

Command GradCommand() {
  return {.name = "grad",
          .usage = "--net FILE --loss BLOB [FLAGS]",
          .summary = "Writes a net that computes a loss and its gradients.",
          .flags = {"net", "loss", "wrt", "output", "op_args"},
          .run = Grad};
}

}  // namespace portafilter
