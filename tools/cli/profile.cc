// portafilter profile
#include "tools/profile/profile.h"

#include <iostream>

#include "core/io/file.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/optimized_net.h"
#include "tools/cli/overwrite.h"
#include "tools/profile/report.h"

DEFINE_string(trace, "", "A JSON file to write, which Perfetto opens.");

namespace portafilter {
namespace {

void WarnOfFedFilters(const LoadedNet& loaded) {
  for (const OperatorDef& op : loaded.def.op()) {
    if (!FLAGS_optimize || !op.type().starts_with("Conv") ||
        op.type().ends_with("Gradient") ||
        !loaded.variables.contains(op.input(1))) {
      continue;
    }
    Notice(StrCat("the filter '", op.input(1),
                  "' comes from --input, so nothing is folded into it; "
                  "--weights feeds constants"));
    return;
  }
}

Status Profile(const Registry& registry, Words /*words*/) {
  PF_RETURN_IF_ERROR(CheckSparesTheInputs("--trace", FLAGS_trace));
  PF_ASSIGN_OR_RETURN(LoadedNet loaded, LoadNetFromFlags(registry));
  WarnOfFedFilters(loaded);
  PF_ASSIGN_OR_RETURN(Predictor predictor,
                      PredictorFromFlags(registry, loaded));
  const StatusOr<NetProfile> profile =
      ProfileNet(registry, predictor, loaded.device);
  PF_RETURN_IF_ERROR(Explained(loaded, profile.status()));
  // The table must not end up inside a piped trace.
  std::ostream& out =
      IsSameFile(FLAGS_trace, kStandardOutput) ? std::cerr : std::cout;
  if (!FLAGS_trace.empty()) {
    PF_RETURN_IF_ERROR(WriteFileAtomically(FLAGS_trace, FormatTrace(*profile)));
  }
  out << FormatTable(*profile);
  return OkStatus();
}

}  // namespace

Command ProfileCommand() {
  return {.name = "profile",
          .usage = "--net FILE [FLAGS]",
          .summary = "Times each operator of a net, and the whole net.",
          .flags = NetFlagsAnd({"trace", "device", "optimize", "precision"}),
          .run = Profile};
}

}  // namespace portafilter
