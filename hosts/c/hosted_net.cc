#include "hosts/c/hosted_net.h"

#include <algorithm>
#include <utility>

#include "core/known_operators.h"
#include "core/net.h"
#include "core/net_analysis.h"
#include "graph/formats/netdef.h"
#include "hosts/c/boundary.h"
#include "hosts/c/copy.h"

namespace portafilter {
namespace {

Status RunInitNet(const Registry& registry, NetDef init, const Context& context,
                  Workspace& weights) {
  PF_ASSIGN_OR_RETURN(Net runner, Net::Create(registry, std::move(init),
                                              weights, {context.device}));
  PF_RETURN_IF_ERROR(runner.Run(context.stream));
  // Only what the optimized net reads is to take GPU memory.
  for (const std::string& name : weights.Names()) {
    Tensor& weight = weights.GetOrCreate(name);
    if (weight.device().is_cpu()) continue;
    PF_ASSIGN_OR_RETURN(weight, weight.CopyTo(Device::Cpu(), context.stream));
  }
  return OkStatus();
}

Status Borrow(const HostTensor& view, Device device, Tensor& weight) {
  if (!view.dense() || view.device != device) {
    return InvalidArgument("to be borrowed, it must be dense and on ", device);
  }
  PF_ASSIGN_OR_RETURN(weight, Tensor::Borrow(view.data, view.spec.type,
                                             view.spec.shape, device));
  return OkStatus();
}

void ListBlobs(const Graph& graph, HostedNet& net) {
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    if (input.data == nullptr && !input.is_optional) {
      net.inputs.push_back(input.name);
    } else if (input.IsPinned()) {
      net.state.push_back(input.name);
    }
  }
  if (graph.declares_inputs()) {
    const auto& listed = net.header.external_input();
    std::ranges::stable_sort(net.inputs, {}, [&](const std::string& name) {
      return std::ranges::find(listed, name) - listed.begin();
    });
  }
  for (const ValueId id : graph.outputs()) {
    net.outputs.push_back(graph.value(id).blob());
  }
}

}  // namespace

StatusOr<NamedViews> ViewsOf(std::span<const pf_named_tensor> tensors) {
  NamedViews views;
  for (const auto& [name, tensor] : tensors) {
    PF_RETURN_IF_ERROR(NotNull({{"a tensor's name", name}}));
    StatusOr<HostTensor> view = HostTensor::Of(tensor);
    PF_RETURN_IF_ERROR(view.status().WithContext("tensor '", name, "'"));
    if (!views.emplace(name, *std::move(view)).second) {
      return InvalidArgument("tensor '", name, "' is given twice");
    }
  }
  return views;
}

StatusOr<std::shared_ptr<const HostedNet>> HostedNet::Create(
    std::shared_ptr<const HostRuntime> runtime, Model model,
    std::optional<NetDef> init, const NamedViews& weights,
    const Options& options, const Context& context) {
  NetDef& def = model.net;
  if (def.op().empty()) return InvalidArgument("the net has no operators");
  PF_RETURN_IF_ERROR(CheckUsable(context.device));
  const HostAllocatorScope scope = runtime->Enter(context);
  const Registry& registry = runtime->registry;
  PF_RETURN_IF_ERROR(CheckOperatorsKnown(
      registry, {{"", &def}, {"the init net", init ? &*init : nullptr}}));

  const auto net = std::make_shared<HostedNet>();
  net->options = options;
  net->header = HeaderOf(def);
  net->external_inputs.insert(def.external_input().begin(),
                              def.external_input().end());
  PF_ASSIGN_OR_RETURN(
      Graph graph, ImportNetDefToRun(registry, std::move(def), context.device));
  const auto blobs = std::make_shared<Workspace>(std::move(model.weights));
  if (init) {
    PF_RETURN_IF_ERROR(RunInitNet(registry, *std::move(init), context, *blobs)
                           .WithContext("the init net"));
  }
  for (const auto& [name, view] : weights) {
    Tensor& weight = blobs->GetOrCreate(name);
    const Status taken =
        options.borrows_weights
            ? Borrow(view, context.device, weight)
            : CopyInto(view, weight, Device::Cpu(), context.stream);
    PF_RETURN_IF_ERROR(taken.WithContext("weight '", name, "'"));
  }
  AttachWeights(blobs, graph);
  ListBlobs(graph, *net);
  for (const std::string& name : net->state) {
    if (options.borrows_weights && weights.contains(name)) {
      return InvalidArgument("the net updates '", name, "', which is borrowed");
    }
  }

  // A host's allocator lends a workspace for one run, and a graph would keep
  // it.
  net->replays = options.cuda_graph && !context.device.is_cpu() &&
                 runtime->cuda_allocator == nullptr;
  net->runtime = std::move(runtime);
  net->compiled = std::make_shared<const CompiledNet>(
      std::move(graph), context.device, options.passes);
  return net;
}

}  // namespace portafilter
