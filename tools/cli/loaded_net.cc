#include "tools/cli/loaded_net.h"

#include <algorithm>
#include <utility>

#include "core/argument_overrides.h"
#include "core/io/net_file.h"
#include "core/net.h"
#include "tools/cli/flags.h"
#include "tools/cli/inputs.h"

namespace portafilter {
namespace {

StatusOr<NetDef> ReadWithOverrides(const Registry& registry,
                                   const std::string& path) {
  PF_ASSIGN_OR_RETURN(NetDef def, ReadNetFile(path));
  PF_RETURN_IF_ERROR(
      OverrideArguments(registry, FLAGS_op_args, def).WithContext("--op_args"));
  return def;
}

Status RunOnce(const Registry& registry, NetDef def, LoadedNet& loaded) {
  PF_ASSIGN_OR_RETURN(Net net,
                      Net::Create(registry, std::move(def), loaded.workspace,
                                  {.device = loaded.device}));
  PF_RETURN_IF_ERROR(net.Run());
  return Synchronize({loaded.device});
}

// Whether `first` reads a blob that `second`, which reads none, writes.
bool MustRunAfter(const Registry& registry, const NetDef& first,
                  const NetDef& second) {
  const std::vector<std::string> needed = InputsOf(registry, first).required;
  if (needed.empty() || !InputsOf(registry, second).required.empty()) {
    return false;
  }
  return std::any_of(second.op().begin(), second.op().end(), [&](auto& op) {
    return op.output_size() > 0 &&
           std::count(needed.begin(), needed.end(), op.output(0)) > 0;
  });
}

Status RunInitNet(const Registry& registry, LoadedNet& loaded) {
  PF_ASSIGN_OR_RETURN(NetDef init, ReadWithOverrides(registry, FLAGS_init_net));
  if (MustRunAfter(registry, init, loaded.def)) {
    return InvalidArgument(
        "--net and --init_net look swapped: ", FLAGS_init_net,
        " reads blobs that ", FLAGS_net, " makes");
  }
  // Moved, as it holds all the weights.
  return RunOnce(registry, std::move(init), loaded).WithContext(FLAGS_init_net);
}

}  // namespace

StatusOr<LoadedNet> LoadNetFromFlags(const Registry& registry) {
  if (FLAGS_net.empty()) return InvalidArgument("--net FILE is required");
  LoadedNet loaded;
  PF_ASSIGN_OR_RETURN(loaded.def, ReadWithOverrides(registry, FLAGS_net));
  if (loaded.def.op().empty()) {
    return InvalidArgument(FLAGS_net, ": the net has no operators");
  }
  PF_ASSIGN_OR_RETURN(loaded.device, DeviceFromFlag());
  if (!FLAGS_init_net.empty()) PF_RETURN_IF_ERROR(RunInitNet(registry, loaded));

  // A fault in the net comes first, as it would make the inputs look wrong.
  PF_RETURN_IF_ERROR(Net::Create(registry, loaded.def, loaded.workspace,
                                 {.device = loaded.device})
                         .status()
                         .WithContext(FLAGS_net));
  const NetInputs inputs = InputsOf(registry, loaded.def);
  PF_RETURN_IF_ERROR(
      FeedInputs(FLAGS_input, inputs, loaded.device, loaded.workspace));
  loaded.type_advice = TypeAdvice(inputs, loaded.workspace);
  return loaded;
}

Status RunLoadedNet(const Registry& registry, LoadedNet& loaded) {
  Status status = RunOnce(registry, loaded.def, loaded).WithContext(FLAGS_net);
  if (status.code() != StatusCode::kInvalidArgument ||
      loaded.type_advice.empty()) {
    return status;
  }
  return InvalidArgument(status, "\n  ", loaded.type_advice);
}

std::vector<std::string> OutputsOf(const NetDef& net) {
  if (net.external_output_size() > 0 || net.op().empty()) {
    return {net.external_output().begin(), net.external_output().end()};
  }
  const OperatorDef& last = *net.op().rbegin();
  if (last.output().empty()) return {};
  return {last.output(0)};
}

}  // namespace portafilter
