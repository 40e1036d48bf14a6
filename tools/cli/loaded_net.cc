#include "tools/cli/loaded_net.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "core/argument_overrides.h"
#include "core/io/net_file.h"
#include "core/known_operators.h"
#include "core/net.h"
#include "core/operator_instance.h"
#include "google/protobuf/text_format.h"
#include "graph/formats/declared_inputs.h"
#include "graph/formats/model_file.h"
#include "tools/cli/flags.h"
#include "tools/cli/inputs.h"
#include "tools/cli/random_inputs.h"

namespace portafilter {
namespace {

StatusOr<Model> ReadMainNet() {
  if (FLAGS_net.empty()) return InvalidArgument("--net FILE is required");
  PF_ASSIGN_OR_RETURN(Model model, ReadModel(FLAGS_net));
  if (model.net.op().empty()) {
    return InvalidArgument(FLAGS_net, ": the net has no operators");
  }
  return model;
}

Status TakeWeights(Workspace weights, LoadedNet& loaded) {
  for (const std::string& name : weights.Names()) {
    Tensor& weight = weights.GetOrCreate(name);
    if (weight.device() != loaded.device) {
      PF_ASSIGN_OR_RETURN(weight, weight.CopyTo(loaded.device));
    }
    loaded.workspace.Set(name, std::move(weight));
    loaded.came_with_weights = true;
  }
  return OkStatus();
}

Status ApplyOpArgs(const Registry& registry, NetDef& def) {
  return OverrideArguments(registry, FLAGS_op_args, def)
      .WithContext("--op_args");
}

// A fault in the nets comes first, as it would make the inputs look wrong.
Status PrepareNets(const Registry& registry, NetDef& def, NetDef& init) {
  PF_RETURN_IF_ERROR(CheckOperatorsKnown(
      registry, {{FLAGS_net, &def}, {FLAGS_init_net, &init}}));
  PF_RETURN_IF_ERROR(ApplyOpArgs(registry, def));
  PF_RETURN_IF_ERROR(ApplyOpArgs(registry, init));
  Workspace unused;
  return Net::Create(registry, def, unused, {Device::Cpu()})
      .status()
      .WithContext(FLAGS_net);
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

Status RunInitNet(const Registry& registry, NetDef init, LoadedNet& loaded) {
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
  std::set<std::string> given = loaded.variables;
  PF_ASSIGN_OR_RETURN(const auto weights,
                      FeedFiles("--weights", FLAGS_weights, inputs,
                                loaded.device, loaded.workspace));
  for (const std::string& blob : weights) loaded.variables.erase(blob);
  PF_ASSIGN_OR_RETURN(auto fed, FeedFiles("--input", FLAGS_input, inputs,
                                          loaded.device, loaded.workspace));
  given.insert(weights.begin(), weights.end());
  given.insert(fed.begin(), fed.end());
  if (!FLAGS_init_net.empty()) {
    loaded.placeholder =
        FindPlaceholder(loaded.def, inputs, loaded.workspace, given);
  }
  loaded.variables.merge(fed);
  return CheckNoneMissing(inputs, loaded.workspace);
}

bool IsFromReaderOf(const std::string& blob, const NetDef& net,
                    const Status& error) {
  return std::any_of(net.op().begin(), net.op().end(), [&](auto& op) {
    return op.input_size() > 0 && op.input(0) == blob &&
           error.message().find(DescribeOperator(op)) != std::string::npos;
  });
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
  PF_ASSIGN_OR_RETURN(Model model, ReadMainNet());
  NetDef no_init;
  PF_RETURN_IF_ERROR(PrepareNets(registry, model.net, no_init));
  return std::move(model.net);
}

StatusOr<LoadedNet> LoadNetFromFlags(const Registry& registry,
                                     std::optional<Device> device) {
  LoadedNet loaded;
  PF_ASSIGN_OR_RETURN(Model model, ReadMainNet());
  loaded.def = std::move(model.net);
  NetDef init;
  if (!FLAGS_init_net.empty()) {
    PF_ASSIGN_OR_RETURN(init, ReadNetFile(FLAGS_init_net));
  }
  PF_RETURN_IF_ERROR(PrepareNets(registry, loaded.def, init));
  PF_ASSIGN_OR_RETURN(loaded.device, device ? *device : DeviceFromFlag());
  PF_RETURN_IF_ERROR(TakeWeights(std::move(model.weights), loaded));
  if (!FLAGS_init_net.empty()) {
    PF_RETURN_IF_ERROR(RunInitNet(registry, std::move(init), loaded));
  }

  const NetInputs inputs = InputsOf(registry, loaded.def);
  PF_RETURN_IF_ERROR(FeedFromFlags(inputs, loaded));
  // Such a net says itself which types it takes.
  PF_ASSIGN_OR_RETURN(const auto declared, ReadDeclaredInputs(loaded.def));
  if (!declared) loaded.type_advice = TypeAdvice(inputs, loaded.workspace);
  PF_RETURN_IF_ERROR(AddFetched(loaded));
  const std::vector<std::string> read = InputsOf(registry, loaded.def).required;
  loaded.def.mutable_external_input()->Assign(read.begin(), read.end());
  return loaded;
}

Status RunLoadedNet(const Registry& registry, LoadedNet& loaded) {
  return Explained(loaded, RunOnce(registry, loaded.def, loaded));
}

Status Explained(const LoadedNet& loaded, const Status& status) {
  if (status.code() != StatusCode::kInvalidArgument) {
    return status.WithContext(FLAGS_net);
  }
  std::string advice = loaded.type_advice;
  if (const std::string& blob = loaded.placeholder; !blob.empty()) {
    const std::string unfed =
        StrCat("'", blob, "' was not fed, and ", FLAGS_init_net,
               " makes only a placeholder for it; add --input ", blob, "=FILE");
    // An operator that refuses the placeholder would blame its own arguments.
    if (advice.empty() && loaded.variables.empty() &&
        IsFromReaderOf(blob, loaded.def, status)) {
      return InvalidArgument(FLAGS_net, ": ", unfed);
    }
    advice += StrCat(advice.empty() ? "" : "\n  ", unfed);
  }
  return InvalidArgument(FLAGS_net, ": ", status, advice.empty() ? "" : "\n  ",
                         advice);
}

Status WriteNetToOutput(const NetDef& net, const std::string& comment,
                        StagedFiles& companions) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetUseShortRepeatedPrimitives(true);
  printer.SetHideUnknownFields(true);
  std::string text;
  if (!printer.PrintToString(net, &text)) {
    return InternalError("cannot write the net as text");
  }
  return WriteToOutput(comment + text, companions);
}

Status WriteToOutput(std::string_view contents, StagedFiles& companions) {
  if (!FLAGS_output.empty()) {
    PF_RETURN_IF_ERROR(companions.Add(FLAGS_output, {&contents, 1}));
  } else if (!(std::cout << contents << std::flush)) {
    return IoError("cannot write to standard output");
  }
  return companions.Commit();
}

}  // namespace portafilter
