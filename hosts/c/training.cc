#include "hosts/c/training.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "graph/formats/netdef.h"
#include "graph/training_step.h"
#include "hosts/c/boundary.h"

namespace portafilter {
namespace {

StatusOr<TrainingOptions> ReadOptions(const pf_training_options& given) {
  PF_RETURN_IF_ERROR(NotNull({{"the loss", given.loss}}));
  TrainingOptions options = {.loss = given.loss,
                             .learning_rate = given.learning_rate,
                             .weight_decay = given.weight_decay};
  if (given.optimizer == PF_OPTIMIZER_SGD) {
    options.optimizer = Sgd{given.momentum, given.nesterov != 0};
  } else if (given.optimizer == PF_OPTIMIZER_ADAM) {
    options.optimizer = Adam{given.beta1, given.beta2, given.epsilon};
  } else if (given.optimizer != PF_OPTIMIZER_NONE) {
    return Unsupported("there is no optimizer ", given.optimizer);
  }
  PF_ASSIGN_OR_RETURN(const auto names, SpanOf("parameters", given.parameters,
                                               given.parameter_count));
  for (const char* name : names) {
    PF_RETURN_IF_ERROR(NotNull({{"a parameter", name}}));
    options.parameters.emplace_back(name);
  }
  return options;
}

// Scalars are taken for part of a formula.
std::vector<std::string> LikelyParameters(const Graph& graph) {
  std::vector<std::string> names;
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    if (input.is_constant && IsFloat(input.data->type()) &&
        !input.data->shape().empty()) {
      names.push_back(input.name);
    }
  }
  return names;
}

}  // namespace

StatusOr<std::shared_ptr<const HostedNet>> CreateTrainingNet(
    const NetSession& session, const pf_training_options* given, void* stream) {
  PF_ASSIGN_OR_RETURN(const pf_training_options read,
                      ReadVersioned("pf_training_options", given));
  PF_ASSIGN_OR_RETURN(TrainingOptions options, ReadOptions(read));
  const HostedNet& net = session.net();
  const Graph& graph = net.compiled->graph();
  const std::vector<std::string> named = options.parameters;
  if (named.empty()) options.parameters = LikelyParameters(graph);

  Model model = {.net = ExportNetDef(graph, net.header)};
  PF_ASSIGN_OR_RETURN(const NamedWeights weights, session.Weights(stream));
  for (const auto& [name, weight] : weights) {
    PF_ASSIGN_OR_RETURN(model.weights.GetOrCreate(name),
                        weight->CopyTo(Device::Cpu()));
  }
  PF_ASSIGN_OR_RETURN(const std::vector<std::string> trained,
                      MakeTrainingStep(net.runtime->registry, options, model));
  for (const std::string& name : named) {
    if (std::ranges::count(trained, name) == 0)
      return InvalidArgument("no gradient flows to '", name, "'");
  }
  HostedNet::Options how = net.options;
  how.borrows_weights = false;
  return HostedNet::Create(net.runtime, std::move(model), std::nullopt, {}, how,
                           ContextOf(net.compiled->device(), stream));
}

}  // namespace portafilter
