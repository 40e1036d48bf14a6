#include "core/planned_net.h"

#include <algorithm>
#include <utility>

#include "core/log.h"
#include "core/memory_plan.h"
#include "core/net.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

bool Matches(const Tensor& tensor, const TensorSpec& spec) {
  return tensor.type() == spec.type && tensor.shape() == spec.shape;
}

}  // namespace

StatusOr<std::unique_ptr<PlannedNet>> PlannedNet::Create(
    const Registry& registry, NetDef def, Workspace& workspace,
    const Options& options) {
  return CatchExceptions([&]() -> StatusOr<std::unique_ptr<PlannedNet>> {
    Workspace unused;
    PF_RETURN_IF_ERROR(
        Net::Create(registry, def, unused, {options.device}).status());
    InheritDeviceOption(def);
    std::unique_ptr<PlannedNet> net(
        new PlannedNet(registry, workspace, options));
    net->def_ = std::make_shared<const NetDef>(std::move(def));
    net->inputs_ = InputsOf(registry, *net->def_);
    for (const auto& blobs : {net->inputs_.required, net->inputs_.optional,
                              OutputsOf(*net->def_)}) {
      net->kept_.insert(blobs.begin(), blobs.end());
    }
    for (const std::string& blob : net->kept_) {
      net->watched_.push_back({&workspace.GetOrCreate(blob)});
    }
    for (const OperatorDef& op : net->def_->op()) {
      PF_ASSIGN_OR_RETURN(
          OperatorInstance instance,
          OperatorInstance::Create(registry, {net->def_, &op}, options.device));
      net->steps_.push_back({std::move(instance)});
    }
    return net;
  });
}

bool PlannedNet::IsAsLastRunLeftIt() const {
  return warm_ && std::all_of(watched_.begin(), watched_.end(), [](auto& was) {
           const Tensor& now = *was.tensor;
           return now.defined() && now.data() == was.data &&
                  now.device() == was.device && Matches(now, was.spec);
         });
}

Status PlannedNet::Plan(Stream stream) {
  if (inputs_.sizes.empty() && IsAsLastRunLeftIt()) return OkStatus();
  warm_ = false;
  recording_ = nullptr;
  return CatchExceptions([&]() -> Status {
    BlobSpecs specs;
    for (const std::string& blob : inputs_.required) {
      if (!workspace_.Has(blob)) {
        return NotFound("the net reads '", blob, "', which was not fed");
      }
      PF_ASSIGN_OR_RETURN(specs[blob],
                          SpecOf(workspace_.GetOrCreate(blob),
                                 inputs_.sizes.contains(blob), stream));
    }
    if (planned_ && specs == planned_for_) return OkStatus();
    planned_ = false;
    operators_ = InferNet(registry_, def_, specs);
    PF_RETURN_IF_ERROR(PlaceBlobs());
    planned_for_ = std::move(specs);
    planned_ = true;
    return OkStatus();
  });
}

Status PlannedNet::PlaceBlobs() {
  const MemoryPlan plan =
      operators_.ok() ? PlanMemory(*operators_, kept_) : MemoryPlan();
  const Shape size = {static_cast<int64_t>(plan.bytes)};
  buffers_.clear();
  unshared_.clear();
  if (!arena_.Resize(DataType::kUint8, size, options_.device).ok()) {
    // There may be room once the old block is gone.
    arena_ = Tensor();
    PF_RETURN_IF_ERROR(arena_.Resize(DataType::kUint8, size, options_.device)
                           .WithContext("the net's activations"));
  }
  for (const MemoryPlan::Buffer& buffer : plan.buffers) {
    PF_ASSIGN_OR_RETURN(
        buffers_.emplace_back(),
        Tensor::Borrow(arena_.mutable_data<std::byte>() + buffer.offset,
                       DataType::kUint8, {static_cast<int64_t>(buffer.bytes)},
                       options_.device));
  }
  const auto find = [&](const std::string& blob) {
    if (kept_.contains(blob)) return &workspace_.GetOrCreate(blob);
    const auto placed = plan.buffer_of.find(blob);
    return placed == plan.buffer_of.end() ? &unshared_[blob]
                                          : &buffers_[placed->second];
  };
  for (auto& [instance, inputs, outputs] : steps_) {
    inputs.clear();
    outputs.clear();
    for (const auto& blob : instance.def().input()) {
      inputs.push_back(find(blob));
    }
    for (const auto& blob : instance.def().output()) {
      outputs.push_back(find(blob));
    }
  }
  return OkStatus();
}

Status PlannedNet::RunSteps(Stream stream, const Observer& observer) {
  for (size_t i = 0; i < steps_.size(); ++i) {
    Step& step = steps_[i];
    PF_RETURN_IF_ERROR(step.instance.Run(step.inputs, step.outputs, stream));
    if (observer) PF_RETURN_IF_ERROR(observer(i));
  }
  return OkStatus();
}

StatusOr<bool> PlannedNet::TryReplay(Stream stream) {
  PF_ASSIGN_OR_RETURN(const bool in_callers_graph, IsBeingRecorded(stream));
  if (in_callers_graph) return false;
  if (!recording_) {
    StatusOr<QueueWork> recorded =
        Record([&](Stream own) { return RunSteps(own, nullptr); });
    if (!recorded.ok()) {
      WarnOnce(
          StrCat("the net runs without a CUDA graph: ", recorded.status()));
      options_.replay = false;
      return false;
    }
    recording_ = *std::move(recorded);
  }
  PF_RETURN_IF_ERROR(recording_(stream));
  return true;
}

Status PlannedNet::Run(Stream stream, const Observer& observer) {
  replayed_ = false;
  PF_RETURN_IF_ERROR(Plan(stream));
  return OnDevice(options_.device, [&]() -> Status {
    // Only a warm net is recorded: by then it has searched and allocated, and a
    // caller whose addresses change on every run never pays for a recording.
    if (warm_ && options_.replay && !options_.device.is_cpu() && !observer &&
        operators_.ok()) {
      PF_ASSIGN_OR_RETURN(replayed_, TryReplay(stream));
      if (replayed_) return OkStatus();
    }
    const bool was_warm = std::exchange(warm_, false);
    PF_RETURN_IF_ERROR(RunSteps(stream, observer));
    for (size_t i = 0; !was_warm && i < watched_.size(); ++i) {
      const Tensor* now = watched_[i].tensor;
      watched_[i] = {
          now, {now->type(), now->shape()}, now->data(), now->device()};
    }
    warm_ =
        was_warm ||
        std::all_of(
            planned_for_.begin(), planned_for_.end(), [&](const auto& input) {
              return Matches(**workspace_.Get(input.first), input.second);
            });
    return OkStatus();
  });
}

}  // namespace portafilter
