#include "hosts/c/training.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "core/log.h"
#include "graph/formats/netdef.h"
#include "graph/gradient_net.h"
#include "graph/optimize.h"
#include "graph/training_step.h"
#include "hosts/c/boundary.h"
#include "hosts/c/copy.h"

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

// The passes run before the net is differentiated, so that they serve both
// directions.
Status RewriteForward(const HostedNet& net, const std::string& loss,
                      const NamedViews& example, Stream stream, Model& model) {
  Workspace blobs;
  for (const std::string& name : model.weights.Names()) {
    const Tensor& weight = model.weights.GetOrCreate(name);
    PF_ASSIGN_OR_RETURN(blobs.GetOrCreate(name), weight.CopyTo(Device::Cpu()));
  }
  for (const auto& [name, view] : example) {
    PF_RETURN_IF_ERROR(
        CopyInto(view, blobs.GetOrCreate(name), Device::Cpu(), stream)
            .WithContext("'", name, "'"));
  }
  PF_RETURN_IF_ERROR(KeepOnlyLoss(loss, model.net));
  const std::vector<std::string> all = blobs.Names();
  PF_ASSIGN_OR_RETURN(OptimizedNet rewritten,
                      OptimizeNet(net.runtime->registry, std::move(model.net),
                                  blobs, {all.begin(), all.end()},
                                  ForDifferentiation(net.options.passes)));
  model.net = std::move(rewritten.net);
  for (auto& [name, constant] : rewritten.constants) {
    model.weights.Set(name, std::move(constant));
  }
  return OkStatus();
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
  const Context context = ContextOf(net.compiled->device(), stream);
  PF_ASSIGN_OR_RETURN(const auto inputs,
                      SpanOf("example", read.example, read.example_count));
  PF_ASSIGN_OR_RETURN(const NamedViews example, ViewsOf(inputs));
  HostedNet::Options how = net.options;
  how.borrows_weights = false;
  if (!example.empty()) {
    PF_RETURN_IF_ERROR(
        RewriteForward(net, options.loss, example, context.stream, model)
            .WithContext("with that example"));
    how.passes.precision.reset();
  } else if (how.passes.precision) {
    WarnOnce(
        "without an example of its inputs, a training net computes its "
        "gradients in float32");
  }
  PF_ASSIGN_OR_RETURN(const std::vector<std::string> trained,
                      MakeTrainingStep(net.runtime->registry, options, model));
  for (const std::string& name : named) {
    if (std::ranges::count(trained, name) == 0)
      return InvalidArgument("no gradient flows to '", name, "'");
  }
  return HostedNet::Create(net.runtime, std::move(model), std::nullopt, {}, how,
                           context);
}

}  // namespace portafilter
