#include "hosts/c/net_session.h"

#include <algorithm>
#include <vector>

#include "hosts/c/copy.h"

namespace portafilter {
namespace {

Status Unknown(std::string_view kind, std::string_view name,
               const std::vector<std::string>& known) {
  if (known.empty()) return NotFound("the net has no ", kind, " '", name, "'");
  return NotFound("the net has no ", kind, " '", name, "'; it has '",
                  StrJoin(known, "', '"), "'");
}

}  // namespace

Status NetSession::CheckNames(const NamedViews& inputs) const {
  for (const auto& [name, view] : inputs) {
    if (!net_->MayBeFed(name)) return Unknown("input", name, net_->inputs());
  }
  for (const std::string& name : net_->inputs()) {
    if (!inputs.contains(name)) {
      return NotFound("the net reads '", name,
                      "', which is neither given nor a weight");
    }
  }
  return OkStatus();
}

Status NetSession::CopyPrivateWeights(Stream stream) {
  for (const std::string& name : net_->weights().Names()) {
    if (!net_->IsPrivate(name)) continue;
    PF_RETURN_IF_ERROR(
        Feed(name, TensorView::Of(**net_->weights().Get(name)), stream));
  }
  has_private_weights_ = true;
  return OkStatus();
}

// An input may view the last run's output, which this run overwrites or frees.
Status NetSession::DetachFromOutputs(NamedViews& inputs, Stream stream) {
  for (const std::string& output : net_->outputs()) {
    if (!workspace_.Has(output)) continue;
    const TensorView written = TensorView::Of(**workspace_.Get(output));
    for (auto& [name, view] : inputs) {
      if (!view.MayOverlap(written)) continue;
      PF_RETURN_IF_ERROR(
          CopyInto(view, staging_[name], net_->HomeOf(name), stream));
      view = TensorView::Of(staging_[name]);
    }
  }
  return OkStatus();
}

Status NetSession::Feed(const std::string& name, const TensorView& view,
                        Stream stream) {
  const Device device = net_->HomeOf(name);
  Tensor& blob = workspace_.GetOrCreate(name);
  if (net_->IsPrivate(name)) return CopyInto(view, blob, device, stream);
  void* data = view.data;
  if (!view.dense() || view.device != device) {
    PF_RETURN_IF_ERROR(CopyInto(view, staging_[name], device, stream));
    data = staging_[name].mutable_data();
  }
  PF_ASSIGN_OR_RETURN(
      blob, Tensor::Borrow(data, view.spec.type, view.spec.shape, device));
  return OkStatus();
}

Status NetSession::Use(const HostedNet::Form& form) {
  runner_.reset();
  for (const auto& [name, constant] : form.constants) {
    PF_ASSIGN_OR_RETURN(workspace_.GetOrCreate(name), Borrow(constant));
  }
  PF_ASSIGN_OR_RETURN(runner_,
                      PlannedNet::Create(net_->runtime().registry, form.def,
                                         workspace_, {net_->device()}));
  return OkStatus();
}

Status NetSession::Plan(HostedNet::Outline outline, Stream stream) {
  if (runner_ == nullptr || outline != outline_) {
    runner_.reset();
    outline_ = std::move(outline);
    PF_ASSIGN_OR_RETURN(const HostedNet::Form* form,
                        net_->Optimized(outline_, workspace_, stream));
    is_optimized_ = form != nullptr;
    if (is_optimized_) PF_RETURN_IF_ERROR(Use(*form));
  }
  if (is_optimized_) {
    PF_RETURN_IF_ERROR(runner_->Plan(stream));
    // The passes may have relied on sizes that have now changed.
    is_optimized_ = runner_->operators().ok();
    if (!is_optimized_) runner_.reset();
  }
  if (runner_ != nullptr) return OkStatus();
  PF_ASSIGN_OR_RETURN(const HostedNet::Form* form,
                      net_->AsWritten(outline_, stream));
  return Use(*form);
}

Status NetSession::Run(NamedViews inputs, void* stream) {
  has_outputs_ = false;
  PF_RETURN_IF_ERROR(CheckNames(inputs));
  const Context context = ContextOf(net_->device(), stream);
  const HostAllocatorScope scope = net_->runtime().Enter(context);
  if (!has_private_weights_) {
    PF_RETURN_IF_ERROR(CopyPrivateWeights(context.stream));
  }
  PF_RETURN_IF_ERROR(DetachFromOutputs(inputs, context.stream));
  for (const auto& [name, view] : inputs) {
    PF_RETURN_IF_ERROR(
        Feed(name, view, context.stream).WithContext("input '", name, "'"));
  }
  PF_RETURN_IF_ERROR(Plan(net_->OutlineOf(inputs), context.stream));
  Status status = runner_->Run(context.stream);
  has_outputs_ = status.ok();
  // With better inputs, the passes may apply again.
  if (!status.ok() && !is_optimized_) runner_.reset();
  return status;
}

StatusOr<const Tensor*> NetSession::Output(std::string_view name) const {
  const std::vector<std::string>& outputs = net_->outputs();
  if (std::count(outputs.begin(), outputs.end(), name) == 0) {
    return Unknown("output", name, outputs);
  }
  if (!has_outputs_) {
    return NotFound("the session has not run, or its last run failed");
  }
  return workspace_.Get(name);
}

}  // namespace portafilter
