#include "hosts/c/hosted_net.h"

#include <algorithm>
#include <utility>

#include "hosts/c/boundary.h"
#include "hosts/c/copy.h"

namespace portafilter {
namespace {

Status Unknown(std::string_view kind, std::string_view name,
               const std::vector<std::string>& known) {
  if (known.empty()) return NotFound("the net has no ", kind, " '", name, "'");
  return NotFound("the net has no ", kind, " '", name, "'; it has '",
                  StrJoin(known, "', '"), "'");
}

Status RunInitNet(NetDef init, HostedNet& net, Stream stream) {
  PF_ASSIGN_OR_RETURN(Net runner,
                      Net::Create(net.runtime->registry, std::move(init),
                                  net.weights, {.device = net.device}));
  return runner.Run(stream);
}

void ListBlobs(HostedNet& net) {
  const NetDef& def = net.def;
  std::vector<std::string> read;
  for (const OperatorDef& op : def.op()) {
    for (const std::string& blob : op.input()) {
      if (!net.owned.contains(blob)) read.push_back(blob);
    }
    net.owned.insert(op.output().begin(), op.output().end());
  }
  net.outputs = {def.external_output().begin(), def.external_output().end()};
  if (const OperatorDef& last = *def.op().rbegin();
      net.outputs.empty() && last.output_size() > 0) {
    net.outputs = {last.output(0)};
  }
  for (const std::string& blob : net.outputs) {
    if (net.owned.insert(blob).second) read.push_back(blob);
  }
  for (const std::string& blob : read) {
    if (net.feedable.insert(blob).second && !net.weights.Has(blob)) {
      net.inputs.push_back(blob);
    }
  }
  net.feedable.insert(def.external_input().begin(), def.external_input().end());
}

}  // namespace

StatusOr<NamedViews> ViewsOf(std::span<const pf_named_tensor> tensors) {
  NamedViews views;
  for (const auto& [name, tensor] : tensors) {
    PF_RETURN_IF_ERROR(NotNull({{"a tensor's name", name}}));
    StatusOr<TensorView> view = TensorView::Of(tensor);
    PF_RETURN_IF_ERROR(view.status().WithContext("tensor '", name, "'"));
    if (!views.emplace(name, *std::move(view)).second) {
      return InvalidArgument("tensor '", name, "' is given twice");
    }
  }
  return views;
}

StatusOr<std::shared_ptr<const HostedNet>> HostedNet::Create(
    std::shared_ptr<const HostRuntime> runtime, NetDef def,
    std::optional<NetDef> init, const NamedViews& weights,
    const Context& context) {
  if (def.op().empty()) return InvalidArgument("the net has no operators");
  PF_RETURN_IF_ERROR(CheckUsable(context.device));
  const HostAllocatorScope scope = runtime->Enter(context);
  const std::shared_ptr<HostedNet> net(
      new HostedNet{std::move(runtime), context.device, std::move(def)});
  // A fault in the net is reported now, not by the first session.
  PF_RETURN_IF_ERROR(NetSession::Create(net).status());
  if (init) {
    PF_RETURN_IF_ERROR(RunInitNet(*std::move(init), *net, context.stream)
                           .WithContext("the init net"));
  }
  for (const auto& [name, view] : weights) {
    PF_RETURN_IF_ERROR(CopyInto(view, net->weights.GetOrCreate(name),
                                context.device, context.stream)
                           .WithContext("weight '", name, "'"));
  }
  PF_RETURN_IF_ERROR(Synchronize(context));
  ListBlobs(*net);
  return net;
}

StatusOr<std::unique_ptr<NetSession>> NetSession::Create(
    std::shared_ptr<const HostedNet> net) {
  std::unique_ptr<NetSession> session(new NetSession(std::move(net)));
  const HostedNet& shared = *session->net_;
  PF_ASSIGN_OR_RETURN(session->runner_,
                      Net::Create(shared.runtime->registry, shared.def,
                                  session->workspace_, {shared.device}));
  session->absent_weights_ = shared.weights.Names();
  return session;
}

Status NetSession::CheckNames(const NamedViews& inputs) const {
  for (const auto& [name, view] : inputs) {
    if (!net_->feedable.contains(name)) {
      return Unknown("input", name, net_->inputs);
    }
  }
  for (const std::string& name : net_->inputs) {
    if (!inputs.contains(name)) {
      return NotFound("the net reads '", name,
                      "', which is neither given nor a weight");
    }
  }
  return OkStatus();
}

Status NetSession::TakeWeight(const std::string& name, Stream stream) {
  PF_ASSIGN_OR_RETURN(const Tensor* weight, net_->weights.Get(name));
  const TensorView view = TensorView::Of(*weight);
  Tensor& blob = workspace_.GetOrCreate(name);
  if (net_->owned.contains(name)) {
    return CopyInto(view, blob, view.device, stream);
  }
  PF_ASSIGN_OR_RETURN(blob, Tensor::Borrow(view.data, view.spec.type,
                                           view.spec.shape, view.device));
  return OkStatus();
}

Status NetSession::Feed(const std::string& name, const TensorView& view,
                        Stream stream) {
  const Device device = net_->device;
  Tensor& blob = workspace_.GetOrCreate(name);
  if (net_->owned.contains(name)) return CopyInto(view, blob, device, stream);
  if (net_->weights.Has(name)) absent_weights_.push_back(name);
  void* data = view.data;
  if (!view.dense() || view.device != device) {
    PF_RETURN_IF_ERROR(CopyInto(view, staging_[name], device, stream));
    data = staging_[name].mutable_data();
  }
  PF_ASSIGN_OR_RETURN(
      blob, Tensor::Borrow(data, view.spec.type, view.spec.shape, device));
  return OkStatus();
}

Status NetSession::Run(const NamedViews& inputs, void* stream) {
  has_outputs_ = false;
  PF_RETURN_IF_ERROR(CheckNames(inputs));
  const Context context = ContextOf(net_->device, stream);
  const HostAllocatorScope scope = net_->runtime->Enter(context);
  for (; !absent_weights_.empty(); absent_weights_.pop_back()) {
    PF_RETURN_IF_ERROR(TakeWeight(absent_weights_.back(), context.stream));
  }
  for (const auto& [name, view] : inputs) {
    PF_RETURN_IF_ERROR(
        Feed(name, view, context.stream).WithContext("input '", name, "'"));
  }
  PF_RETURN_IF_ERROR(runner_->Run(context.stream));
  has_outputs_ = true;
  return OkStatus();
}

StatusOr<const Tensor*> NetSession::Output(std::string_view name) const {
  if (std::count(net_->outputs.begin(), net_->outputs.end(), name) == 0) {
    return Unknown("output", name, net_->outputs);
  }
  if (!has_outputs_) {
    return NotFound("the session has not run, or its last run failed");
  }
  return workspace_.Get(name);
}

}  // namespace portafilter
