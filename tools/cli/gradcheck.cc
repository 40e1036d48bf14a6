// portafilter gradcheck
#include <iostream>

#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/loaded_net.h"
#include "tools/gradcheck/checker.h"

namespace portafilter {
namespace {

Status Gradcheck(const Registry& registry, Words /*words*/) {
  PF_ASSIGN_OR_RETURN(LoadedNet loaded, LoadNetFromFlags(registry));
  const auto print = [](const BlobCheck& check) {
    std::cout << check << "\n" << std::flush;
  };
  return Explained(loaded,
                   CheckGradients(registry, loaded.def, loaded.workspace,
                                  {.device = loaded.device, .report = print}));
}

}  // namespace

Command GradcheckCommand() {
  return {.name = "gradcheck",
          .usage = "--net FILE [FLAGS]",
          .summary = "Compares a net's analytic gradients with numerical ones.",
          .flags = NetFlagsAnd({"device"}),
          .run = Gradcheck};
}

}  // namespace portafilter
