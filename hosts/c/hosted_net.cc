#include "hosts/c/hosted_net.h"

#include <utility>

#include "core/net.h"
#include "glog/logging.h"
#include "hosts/c/boundary.h"
#include "hosts/c/copy.h"

namespace portafilter {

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
    std::optional<NetDef> init, const NamedViews& weights, const Passes& passes,
    const Context& context) {
  if (def.op().empty()) return InvalidArgument("the net has no operators");
  PF_RETURN_IF_ERROR(CheckUsable(context.device));
  const HostAllocatorScope scope = runtime->Enter(context);
  if (init) {
    PF_RETURN_IF_ERROR(CheckTypesKnown(runtime->registry, {&def, &*init}));
  }
  Workspace unused;
  PF_RETURN_IF_ERROR(
      Net::Create(runtime->registry, def, unused, {context.device}).status());

  const std::shared_ptr<HostedNet> net(new HostedNet);
  net->runtime_ = std::move(runtime);
  net->device_ = context.device;
  net->passes_ = passes;
  net->def_ = std::move(def);
  if (init) {
    PF_RETURN_IF_ERROR(net->RunInitNet(*std::move(init), context.stream)
                           .WithContext("the init net"));
  }
  for (const auto& [name, view] : weights) {
    PF_RETURN_IF_ERROR(CopyInto(view, net->weights_.GetOrCreate(name),
                                Device::Cpu(), context.stream)
                           .WithContext("weight '", name, "'"));
  }
  net->ListBlobs();
  return net;
}

Status HostedNet::RunInitNet(NetDef init, Stream stream) {
  PF_ASSIGN_OR_RETURN(
      Net runner,
      Net::Create(runtime_->registry, std::move(init), weights_, {device_}));
  PF_RETURN_IF_ERROR(runner.Run(stream));
  // Only what the optimized net reads is to take GPU memory.
  for (const std::string& name : weights_.Names()) {
    Tensor& weight = weights_.GetOrCreate(name);
    if (weight.device().is_cpu()) continue;
    PF_ASSIGN_OR_RETURN(weight, weight.CopyTo(Device::Cpu(), stream));
  }
  return OkStatus();
}

void HostedNet::ListBlobs() {
  const NetInputs read = InputsOf(runtime_->registry, def_);
  for (const std::string& blob : read.required) {
    if (!weights_.Has(blob)) inputs_.push_back(blob);
  }
  outputs_ = OutputsOf(def_);
  sizes_ = read.sizes;
  feedable_.insert(read.required.begin(), read.required.end());
  feedable_.insert(read.optional.begin(), read.optional.end());
  feedable_.insert(def_.external_input().begin(), def_.external_input().end());
  private_.insert(outputs_.begin(), outputs_.end());
  for (const OperatorDef& op : def_.op()) {
    private_.insert(op.output().begin(), op.output().end());
  }
}

Device HostedNet::HomeOf(const std::string& blob) const {
  return sizes_.contains(blob) ? Device::Cpu() : device_;
}

HostedNet::Outline HostedNet::OutlineOf(const NamedViews& inputs) const {
  Outline outline;
  for (const auto& [name, view] : inputs) {
    // The length of a list of sizes is some tensor's rank.
    const Shape& shape = view.spec.shape;
    outline[name] = {view.spec.type,
                     sizes_.contains(name) ? NumElements(shape) : shape.size()};
  }
  return outline;
}

StatusOr<std::unique_ptr<const HostedNet::Form>> HostedNet::MakeForm(
    OptimizedNet net, const Outline& outline, Stream stream) const {
  auto form = std::make_unique<Form>();
  form->def = std::move(net.net);
  form->constants = std::move(net.constants);
  const NetInputs read = InputsOf(runtime_->registry, form->def);
  for (const std::string& blob : read.required) {
    if (outline.contains(blob) || IsPrivate(blob)) continue;
    Tensor& constant = form->constants[blob];
    if (!constant.defined()) {
      PF_ASSIGN_OR_RETURN(const Tensor* weight, weights_.Get(blob));
      PF_ASSIGN_OR_RETURN(constant, Borrow(*weight));
    }
    if (device_.is_cpu() || read.sizes.contains(blob)) continue;
    PF_ASSIGN_OR_RETURN(constant, constant.CopyTo(device_, stream));
  }
  return form;
}

StatusOr<const HostedNet::Form*> HostedNet::Optimized(const Outline& outline,
                                                      const Workspace& fed,
                                                      Stream stream) const {
  if (!passes_) return nullptr;
  const std::lock_guard lock(mutex_);
  if (const auto found = optimized_.find(outline); found != optimized_.end()) {
    return found->second.get();
  }
  Workspace blobs;
  std::set<std::string> variables;
  for (const std::string& blob : feedable_) {
    if (outline.contains(blob)) variables.insert(blob);
    const Workspace& source = outline.contains(blob) ? fed : weights_;
    if (!source.Has(blob)) continue;
    PF_ASSIGN_OR_RETURN(blobs.GetOrCreate(blob), Borrow(**source.Get(blob)));
  }
  StatusOr<OptimizedNet> optimized =
      OptimizeNet(runtime_->registry, def_, blobs, variables, *passes_);
  // As written, the net then runs, or reports the fault in the user's terms.
  if (const StatusCode code = optimized.status().code();
      !passes_->precision && (code == StatusCode::kInvalidArgument ||
                              code == StatusCode::kUnsupported)) {
    VLOG(1) << "the net is not optimized: " << optimized.status();
    return nullptr;
  }
  if (!optimized.ok()) return optimized.status();
  PF_ASSIGN_OR_RETURN(auto form,
                      MakeForm(*std::move(optimized), outline, stream));
  return (optimized_[outline] = std::move(form)).get();
}

StatusOr<const HostedNet::Form*> HostedNet::AsWritten(const Outline& outline,
                                                      Stream stream) const {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<const Form>& form = as_written_[outline];
  if (form == nullptr) {
    PF_ASSIGN_OR_RETURN(form, MakeForm({def_}, outline, stream));
  }
  return form.get();
}

}  // namespace portafilter
