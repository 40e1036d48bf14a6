#include "hosts/c/net_session.h"

#include <algorithm>
#include <utility>

#include "core/io/safetensors.h"
#include "graph/formats/init_net.h"
#include "graph/formats/model_file.h"
#include "graph/formats/netdef.h"
#include "hosts/c/copy.h"

namespace portafilter {
namespace {

// A CUDA graph needs its inputs at one address. Up to this size, copying one
// there takes less time than the graph saves on its launches.
size_t MostBytesToCopyForReplay(const Graph& graph) {
  return std::max<size_t>(graph.nodes().size() / 2, 16) << 20;
}

Status Unknown(std::string_view kind, std::string_view name,
               const std::vector<std::string>& known) {
  if (known.empty()) return NotFound("the net has no ", kind, " '", name, "'");
  return NotFound("the net has no ", kind, " '", name, "'; it has '",
                  StrJoin(known, "', '"), "'");
}

SessionOptions OptionsFor(const HostedNet& net) {
  if (!net.replays) return {};
  // The header promises that a second run does not allocate.
  return {.recorder = Recorder{.in_first_run = true}};
}

}  // namespace

NetSession::NetSession(std::shared_ptr<const HostedNet> net)
    : net_(std::move(net)), session_(net_->compiled, OptionsFor(*net_)) {}

const Value* NetSession::InputNamed(const std::string& name) const {
  const Graph& graph = net_->compiled->graph();
  const std::optional<ValueId> id = graph.Find(name);
  return id && graph.value(*id).is_input ? &graph.value(*id) : nullptr;
}

Status NetSession::CheckNames(const NamedViews& inputs) const {
  for (const auto& [name, view] : inputs) {
    if (InputNamed(name) == nullptr && !net_->external_inputs.contains(name)) {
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

Status NetSession::CheckOutputs(const NamedViews& inputs,
                                const NamedViews& outputs) const {
  for (const auto& [name, view] : outputs) {
    if (std::ranges::count(net_->outputs, name) == 0) {
      return Unknown("output", name, net_->outputs);
    }
    if (InputNamed(name) != nullptr) {
      return Unsupported("output '", name, "' is also an input or a weight");
    }
    if (!view.dense() || view.device != net_->compiled->device()) {
      return InvalidArgument("output '", name, "' must be dense and on ",
                             net_->compiled->device());
    }
    for (const NamedViews* others : {&inputs, &outputs}) {
      for (const auto& [other_name, other] : *others) {
        if (&other != &view && other.MayOverlap(view)) {
          return InvalidArgument("output '", name, "' overlaps '", other_name,
                                 "'");
        }
      }
    }
  }
  for (const std::string& name : net_->outputs) {
    if (!outputs.contains(name)) {
      return NotFound("no tensor is given for output '", name, "'");
    }
  }
  return OkStatus();
}

bool NetSession::OverlapsAnOutput(const HostTensor& view) const {
  return std::ranges::any_of(net_->outputs, [&](const std::string& name) {
    const Tensor* output = session_.Find(name);
    return output != nullptr && view.MayOverlap(HostTensor::Of(*output));
  });
}

StatusOr<bool> NetSession::StageIfNeeded(const std::string& name,
                                         HostTensor& view,
                                         const RunOptions& run) {
  const CompiledNet& net = *net_->compiled;
  const Device home = net.HomeOf(*net.graph().Find(name));
  // The run overwrites or frees the last one's outputs.
  const bool is_usable =
      view.dense() && view.device == home && !OverlapsAnOutput(view);
  // The session copies what the net writes or returns.
  if (is_usable && InputNamed(name)->IsVisible()) return true;
  if (is_usable &&
      (!run.may_replay ||
       view.end - view.begin > MostBytesToCopyForReplay(net.graph()))) {
    return false;
  }
  Tensor& staged = staging_[name];
  PF_RETURN_IF_ERROR(CopyInto(view, staged, home, run.stream));
  view = HostTensor::Of(staged);
  return true;
}

// An input stands in for a weight during one run, unless the net updates it.
void NetSession::ForgetAllBut(const NamedViews& inputs) {
  for (const std::string& name : std::exchange(for_one_run_, {})) {
    if (!inputs.contains(name)) session_.Unbind(name);
  }
  for (const auto& [name, view] : inputs) {
    if (!InputNamed(name)->IsPinned()) for_one_run_.push_back(name);
  }
}

Status NetSession::Supply(const std::string& name, const HostTensor& view,
                          Stream stream) {
  PF_ASSIGN_OR_RETURN(
      Tensor borrowed,
      Tensor::Borrow(view.data, view.spec.type, view.spec.shape, view.device));
  return InputNamed(name)->IsVisible()
             ? session_.Feed(name, borrowed, stream)
             : session_.Bind(name, std::move(borrowed));
}

Status NetSession::SupplyAll(NamedViews inputs, RunOptions& run) {
  PF_RETURN_IF_ERROR(CheckNames(inputs));
  std::erase_if(inputs, [&](const auto& input) {
    return InputNamed(input.first) == nullptr;
  });
  // All are staged first, as supplying one may overwrite what another views.
  bool all_stay_put = true;
  for (auto& [name, view] : inputs) {
    const StatusOr<bool> stays_put = StageIfNeeded(name, view, run);
    PF_RETURN_IF_ERROR(stays_put.status().WithContext("input '", name, "'"));
    all_stay_put = all_stay_put && *stays_put;
  }
  run.may_replay = run.may_replay && all_stay_put;
  ForgetAllBut(inputs);
  for (const auto& [name, view] : inputs) {
    PF_RETURN_IF_ERROR(
        Supply(name, view, run.stream).WithContext("input '", name, "'"));
  }
  return OkStatus();
}

Status NetSession::Run(NamedViews inputs, void* stream) {
  has_outputs_ = false;
  const Context context = ContextOf(net_->compiled->device(), stream);
  const HostAllocatorScope scope = net_->runtime->Enter(context);
  RunOptions run = {.stream = context.stream, .may_replay = net_->replays};
  PF_RETURN_IF_ERROR(SupplyAll(std::move(inputs), run));
  PF_RETURN_IF_ERROR(session_.Run(run));
  has_outputs_ = true;
  return OkStatus();
}

Status NetSession::RunWithOutputs(const NamedViews& outputs,
                                  const RunOptions& run) {
  for (const auto& [name, view] : outputs) {
    PF_ASSIGN_OR_RETURN(Tensor borrowed,
                        Tensor::Borrow(view.data, view.spec.type,
                                       view.spec.shape, view.device));
    PF_RETURN_IF_ERROR(session_.Bind(name, std::move(borrowed)));
  }
  PF_RETURN_IF_ERROR(session_.Run(run));
  for (const auto& [name, view] : outputs) {
    const TensorSpec made = HostTensor::Of(*session_.Find(name)).spec;
    if (made != view.spec) {
      return InvalidArgument("output '", name, "' is ", made,
                             ", but its tensor is ", view.spec);
    }
  }
  return OkStatus();
}

Status NetSession::RunInto(NamedViews inputs, const NamedViews& outputs,
                           void* stream) {
  has_outputs_ = false;
  PF_RETURN_IF_ERROR(CheckOutputs(inputs, outputs));
  const Context context = ContextOf(net_->compiled->device(), stream);
  const HostAllocatorScope scope = net_->runtime->Enter(context);
  RunOptions run = {.stream = context.stream, .may_replay = false};
  PF_RETURN_IF_ERROR(SupplyAll(std::move(inputs), run));
  Status status = RunWithOutputs(outputs, run);
  for (const auto& [name, view] : outputs) session_.Unbind(name);
  if (HostAllocatorScope::For(context.device) != nullptr) {
    session_.ReleaseActivations();
  }
  return status;
}

StatusOr<const Tensor*> NetSession::Output(std::string_view name) const {
  if (std::ranges::count(net_->outputs, name) == 0) {
    return Unknown("output", name, net_->outputs);
  }
  if (!has_outputs_) {
    return NotFound("the session has not run, or its last run failed");
  }
  return session_.Find(std::string(name));
}

StatusOr<NamedWeights> NetSession::Weights(void* stream) const {
  PF_RETURN_IF_ERROR(Synchronize(ContextOf(net_->compiled->device(), stream)));
  const Graph& graph = net_->compiled->graph();
  NamedWeights weights;
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    const bool is_state = std::ranges::count(net_->state, input.name) > 0;
    const Tensor* held =
        is_state ? session_.Find(input.name) : input.data.get();
    if (held != nullptr) weights[input.name] = held;
  }
  return weights;
}

Status NetSession::SaveWeights(const std::string& path, int32_t format,
                               void* stream) const {
  PF_ASSIGN_OR_RETURN(const NamedWeights weights, Weights(stream));
  StagedFiles files;
  if (format == PF_WEIGHTS_SAFETENSORS) {
    PF_RETURN_IF_ERROR(StageSafetensors(path, weights, files));
  } else if (format == PF_WEIGHTS_INIT_NET) {
    PF_ASSIGN_OR_RETURN(const std::string net, SerializeInitNet(weights));
    const std::string_view pieces[] = {net};
    PF_RETURN_IF_ERROR(files.Add(path, pieces));
  } else {
    return Unsupported("there is no format ", format, " for weights");
  }
  return files.Commit();
}

Status NetSession::Save(const std::string& path,
                        const std::string& weights_path, void* stream) const {
  if (IsSameFile(path, weights_path)) {
    return InvalidArgument("the net and its weights would both be ", path);
  }
  PF_ASSIGN_OR_RETURN(NamedWeights weights, Weights(stream));
  StagedFiles files;
  if (!weights_path.empty()) {
    PF_RETURN_IF_ERROR(
        StageSafetensors(weights_path, std::exchange(weights, {}), files));
  }
  PF_ASSIGN_OR_RETURN(
      const std::string model,
      SerializeModel(ExportNetDef(net_->compiled->graph(), net_->header),
                     weights));
  const std::string_view pieces[] = {model};
  PF_RETURN_IF_ERROR(files.Add(path, pieces));
  return files.Commit();
}

StatusOr<SessionTimes> NetSession::Time(const NamedViews& inputs) {
  const HostAllocatorScope scope =
      net_->runtime->Enter(ContextOf(net_->compiled->device(), nullptr));
  return TimeSession(session_, [&] { return Run(inputs, nullptr); });
}

}  // namespace portafilter
