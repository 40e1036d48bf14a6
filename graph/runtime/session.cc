#include "graph/runtime/session.h"

#include <algorithm>
#include <utility>

#include "core/net_analysis.h"

namespace portafilter {

Session::Session(std::shared_ptr<const CompiledNet> net, SessionOptions options)
    : net_(std::move(net)), options_(std::move(options)) {
  const Graph& graph = net_->graph();
  for (const ValueId id : graph.inputs()) {
    Blob& blob = blobs_[graph.value(id).name];
    blob = {.input = id, .is_exposed = true};
    inputs_.push_back(&blob);
  }
  for (const ValueId id : graph.outputs()) {
    blobs_[graph.value(id).blob()].is_exposed = true;
  }
}

StatusOr<Session::Blob*> Session::BlobToSet(const std::string& name,
                                            const Tensor& tensor) {
  if (!tensor.defined()) {
    return InvalidArgument("the tensor for '", name, "' holds nothing");
  }
  const auto found = blobs_.find(name);
  if (found != blobs_.end() && found->second.is_exposed) return &found->second;
  std::vector<std::string> names;
  for (const auto& [known, blob] : blobs_) {
    if (blob.is_exposed) names.push_back(known);
  }
  std::ranges::sort(names);
  const auto nearest = NearestName(name, names);
  return NotFound("the net has no input or output '", name, "'",
                  nearest ? StrCat("; did you mean '", *nearest, "'?") : "");
}

Status Session::CopyInto(Blob& blob, const Tensor& value, Stream stream) {
  const Device home = blob.input ? net_->HomeOf(*blob.input) : net_->device();
  // Apart until it is filled, as `value` may view the blob's old memory.
  Tensor fresh;
  const bool keeps_memory = blob.tensor.defined() && !blob.is_bound;
  Tensor& own = keeps_memory ? blob.tensor : fresh;
  PF_RETURN_IF_ERROR(own.Resize(value.type(), value.shape(), home));
  const Device mover = home.is_cpu() ? value.device() : home;
  PF_RETURN_IF_ERROR(OnDevice(mover, [&] {
    const DeviceRuntime& runtime = RuntimeOf(mover);
    PF_RETURN_IF_ERROR(
        runtime.Copy(own.mutable_data(), value.data(), own.bytes(), stream));
    return home.is_cpu() ? runtime.Synchronize(stream) : OkStatus();
  }));
  if (!keeps_memory) blob.tensor = std::move(fresh);
  blob.is_bound = false;
  return OkStatus();
}

Status Session::Feed(const std::string& blob, const Tensor& value,
                     Stream stream) {
  PF_ASSIGN_OR_RETURN(Blob * target, BlobToSet(blob, value));
  return CopyInto(*target, value, stream);
}

Status Session::Bind(const std::string& blob, Tensor tensor) {
  PF_ASSIGN_OR_RETURN(Blob * target, BlobToSet(blob, tensor));
  if (tensor.device() != net_->device() &&
      !(target->input && tensor.device() == net_->HomeOf(*target->input))) {
    return InvalidArgument("'", blob, "' is on ", tensor.device(),
                           ", but the net runs on ", net_->device(),
                           "; Feed copies it there");
  }
  target->tensor = std::move(tensor);
  target->is_bound = true;
  return OkStatus();
}

void Session::Unbind(const std::string& blob) {
  if (const auto found = blobs_.find(blob); found != blobs_.end()) {
    found->second.tensor = Tensor();
    found->second.is_bound = false;
  }
}

const Tensor* Session::Find(const std::string& blob) const {
  const auto found = blobs_.find(blob);
  if (found == blobs_.end() || !found->second.is_exposed) return nullptr;
  const Blob& held = found->second;
  if (held.tensor.defined()) return &held.tensor;
  if (!held.input) return nullptr;
  if (!plans_.empty()) {
    const Slot& slot = plans_.front().slots[*held.input];
    if (slot.tensor != nullptr && slot.tensor->defined()) return slot.tensor;
  }
  return net_->graph().value(*held.input).data.get();
}

StatusOr<std::vector<Session::Fed>> Session::DescribeInputs(Stream stream) {
  std::vector<Fed> fed;
  for (Blob* blob : inputs_) {
    const ValueId id = *blob->input;
    const Value& input = net_->graph().value(id);
    if (!blob->tensor.defined() && input.IsPinned() && input.data != nullptr) {
      PF_RETURN_IF_ERROR(CopyInto(*blob, *input.data, stream));
    }
    // No shape follows from that of a running sum.
    if (!blob->tensor.defined() || input.is_optional) continue;
    PF_ASSIGN_OR_RETURN(TensorSpec spec,
                        SpecOf(blob->tensor, net_->IsReadAsSizes(id), stream));
    fed.push_back({id, std::move(spec), blob->tensor.device()});
  }
  return fed;
}

Status Session::AssignSlots(Plan& plan, Stream stream) {
  const Program& program = *plan.program;
  plan.slots.resize(program.graph.num_values());
  const auto assign = [&](ValueId id) -> Status {
    Slot& slot = plan.slots[id];
    if (slot.tensor != nullptr || program.is_transient[id]) return OkStatus();
    const Value& value = program.graph.value(id);
    if (value.is_input && !value.IsPinned() &&
        !blobs_[value.name].tensor.defined()) {
      PF_ASSIGN_OR_RETURN(slot.tensor, net_->Weight(id, stream));
    } else if (value.is_input || value.IsVisible()) {
      slot.tensor = slot.writable = &blobs_[value.blob()].tensor;
    } else if (value.is_constant) {
      slot.tensor = value.data.get();
    } else if (value.derived_from) {
      slot.tensor = &plan.derived.at(id);
    } else {
      slot.tensor = slot.writable = &plan.between_stages.emplace_back();
    }
    return OkStatus();
  };
  for (const Node& node : program.graph.nodes()) {
    for (const ValueId id : node.inputs) PF_RETURN_IF_ERROR(assign(id));
    for (const ValueId id : node.outputs) PF_RETURN_IF_ERROR(assign(id));
  }
  for (const ValueId id : program.graph.outputs()) {
    PF_RETURN_IF_ERROR(assign(id));
  }
  return OkStatus();
}

Status Session::SelectPlan(Stream stream) {
  PF_ASSIGN_OR_RETURN(std::vector<Fed> fed, DescribeInputs(stream));
  const auto found = std::ranges::find(plans_, fed, &Plan::made_for);
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return OkStatus();
  }
  InputSpecs specs;
  for (const Fed& input : fed) specs[input.id] = input.spec;
  std::list<Plan> made(1);
  Plan& plan = made.front();
  plan.made_for = std::move(fed);
  PF_ASSIGN_OR_RETURN(plan.program, net_->ProgramFor(specs, stream));
  PF_ASSIGN_OR_RETURN(plan.derived, net_->Derive(*plan.program, specs, stream));
  PF_RETURN_IF_ERROR(AssignSlots(plan, stream));
  plan.stages.resize(plan.program->stages.size());
  while (!plans_.empty() && plans_.size() >= options_.max_shapes) {
    plans_.pop_back();
  }
  plans_.splice(plans_.begin(), made);
  return OkStatus();
}

// The first stage reads only what selected the plan. A later one is planned
// again whenever the stages before it give other shapes.
Status Session::PlanStage(Plan& plan, size_t index, Stream stream) {
  std::unique_ptr<StagePlan>& planned = plan.stages[index];
  if (index == 0 && planned != nullptr) return OkStatus();
  const Program& program = *plan.program;
  const Stage& stage = program.stages[index];
  TensorSpecs reads;
  for (const ValueId id : stage.reads) {
    PF_ASSIGN_OR_RETURN(
        reads.emplace_back(),
        SpecOf(*plan.slots[id].tensor, program.uses[id].as_sizes, stream));
  }
  if (planned != nullptr && planned->reads() == reads) return OkStatus();
  planned.reset();
  PF_ASSIGN_OR_RETURN(
      planned, StagePlan::Create(program, stage, std::move(reads), plan.slots,
                                 net_->device(), stateful_));
  return OkStatus();
}

Status Session::RunStages(const RunOptions& options) {
  Launch launch = {.stream = options.stream};
  size_t launched = 0;
  if (options.observer) {
    launch.after_step = [&] { return options.observer(launched++); };
  } else if (options_.recorder && options.may_replay) {
    // In the caller's own graph, the operators are captured instead.
    PF_ASSIGN_OR_RETURN(const bool is_captured,
                        options_.recorder->is_being_recorded(options.stream));
    if (!is_captured) launch.recorder = &*options_.recorder;
  }
  Plan& plan = plans_.front();
  for (size_t i = 0; i < plan.stages.size(); ++i) {
    PF_RETURN_IF_ERROR(PlanStage(plan, i, options.stream));
    PF_ASSIGN_OR_RETURN(const size_t replayed,
                        plan.stages[i]->Run(arena_, launch));
    replayed_operators_ += replayed;
  }
  return OkStatus();
}

Status Session::Run(const RunOptions& options) {
  replayed_operators_ = 0;
  return OnDevice(net_->device(), [&] {
    PF_RETURN_IF_ERROR(SelectPlan(options.stream));
    return RunStages(options);
  });
}

std::vector<const Step*> Session::steps() const {
  std::vector<const Step*> steps;
  if (plans_.empty()) return steps;
  for (const auto& stage : plans_.front().stages) {
    if (stage == nullptr) break;
    for (const Step& step : stage->steps()) steps.push_back(&step);
  }
  return steps;
}

size_t Session::activation_bytes() const {
  size_t bytes = 0;
  if (plans_.empty()) return bytes;
  for (const auto& stage : plans_.front().stages) {
    if (stage != nullptr) bytes = std::max(bytes, stage->arena_bytes());
  }
  return bytes;
}

}  // namespace portafilter
