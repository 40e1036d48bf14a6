#include "tools/cli/loaded_net.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "core/argument_overrides.h"
#include "core/io/file.h"
#include "core/io/net_file.h"
#include "core/net.h"
#include "google/protobuf/text_format.h"
#include "tools/cli/flags.h"
#include "tools/cli/inputs.h"
#include "tools/cli/random_inputs.h"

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

// Later ones replace earlier ones.
Status FeedFromFlags(const NetInputs& inputs, LoadedNet& loaded) {
  PF_ASSIGN_OR_RETURN(
      loaded.variables,
      FeedRandomInputs(loaded.def, inputs, loaded.device, loaded.workspace));
  PF_ASSIGN_OR_RETURN(const auto weights,
                      FeedFiles("--weights", FLAGS_weights, inputs,
                                loaded.device, loaded.workspace));
  for (const std::string& blob : weights) loaded.variables.erase(blob);
  PF_ASSIGN_OR_RETURN(auto fed, FeedFiles("--input", FLAGS_input, inputs,
                                          loaded.device, loaded.workspace));
  loaded.variables.merge(fed);
  return CheckNoneMissing(inputs, loaded.workspace);
}

// A fetched blob becomes an output, so that no pass removes it.
Status AddFetched(LoadedNet& loaded) {
  NetDef& def = loaded.def;
  std::vector<std::string> outputs = OutputsOf(def);
  std::vector<std::string> known = loaded.workspace.Names();
  for (const OperatorDef& op : def.op()) {
    known.insert(known.end(), op.output().begin(), op.output().end());
  }
  for (const std::string& blob : StrSplit(FLAGS_fetch, ',')) {
    if (std::count(known.begin(), known.end(), blob) == 0) {
      const auto nearest = NearestName(blob, known);
      return NotFound(
          "--fetch: there is no blob '", blob, "'",
          nearest ? StrCat("; did you mean '", *nearest, "'?") : "");
    }
    outputs.push_back(blob);
  }
  def.mutable_external_output()->Assign(outputs.begin(), outputs.end());
  return OkStatus();
}

}  // namespace

StatusOr<NetDef> ReadNetFromFlags(const Registry& registry) {
  if (FLAGS_net.empty()) return InvalidArgument("--net FILE is required");
  PF_ASSIGN_OR_RETURN(NetDef def, ReadWithOverrides(registry, FLAGS_net));
  if (def.op().empty()) {
    return InvalidArgument(FLAGS_net, ": the net has no operators");
  }
  // A fault in the net comes first, as it would make the inputs look wrong.
  Workspace unused;
  PF_RETURN_IF_ERROR(Net::Create(registry, def, unused, {Device::Cpu()})
                         .status()
                         .WithContext(FLAGS_net));
  return def;
}

StatusOr<LoadedNet> LoadNetFromFlags(const Registry& registry,
                                     std::optional<Device> device) {
  LoadedNet loaded;
  PF_ASSIGN_OR_RETURN(loaded.def, ReadNetFromFlags(registry));
  PF_ASSIGN_OR_RETURN(loaded.device, device ? *device : DeviceFromFlag());
  if (!FLAGS_init_net.empty()) PF_RETURN_IF_ERROR(RunInitNet(registry, loaded));

  const NetInputs inputs = InputsOf(registry, loaded.def);
  PF_RETURN_IF_ERROR(FeedFromFlags(inputs, loaded));
  loaded.type_advice = TypeAdvice(inputs, loaded.workspace);
  PF_RETURN_IF_ERROR(AddFetched(loaded));
  const std::vector<std::string> read = InputsOf(registry, loaded.def).required;
  loaded.def.mutable_external_input()->Assign(read.begin(), read.end());
  return loaded;
}

Status RunLoadedNet(const Registry& registry, LoadedNet& loaded) {
  return Explained(loaded, RunOnce(registry, loaded.def, loaded));
}

Status Explained(const LoadedNet& loaded, const Status& status) {
  if (status.code() != StatusCode::kInvalidArgument ||
      loaded.type_advice.empty()) {
    return status.WithContext(FLAGS_net);
  }
  return InvalidArgument(FLAGS_net, ": ", status, "\n  ", loaded.type_advice);
}

Status WriteNetToOutput(const NetDef& net, const std::string& comment) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetUseShortRepeatedPrimitives(true);
  printer.SetHideUnknownFields(true);
  std::string text;
  if (!printer.PrintToString(net, &text)) {
    return InternalError("cannot write the net as text");
  }
  if (!FLAGS_output.empty()) {
    return WriteFileAtomically(FLAGS_output, comment + text);
  }
  std::cout << comment << text;
  return OkStatus();
}

}  // namespace portafilter
