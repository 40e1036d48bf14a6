#include "operators/optimize/predictor.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "core/net.h"
#include "core/net_analysis.h"
#include "core/planned_net.h"
#include "glog/logging.h"
#include "operators/optimize/operator_traits.h"

namespace portafilter {
namespace {

// What of an input the passes rely on. The length of a list of sizes is some
// tensor's rank.
TensorSpec OutlineOf(const Tensor& tensor, bool sizes) {
  return {tensor.type(),
          sizes ? tensor.shape() : Shape(tensor.shape().size(), 0)};
}

bool CanReplay(const Registry& registry, const NetDef& net) {
  return std::all_of(net.op().begin(), net.op().end(), [&](auto& op) {
    const auto schema = registry.FindSchema(op.type());
    if (!schema.ok() || !IsBuiltIn(registry, (*schema)->type)) return false;
    const auto args = CheckDefinition(**schema, {std::shared_ptr<void>(), &op});
    return args.ok() && IsReplayable(*args);
  });
}

}  // namespace

class Predictor::State {
 public:
  State(const Registry& registry, NetDef def, Workspace weights,
        const PredictorOptions& options)
      : registry_(registry),
        def_(std::move(def)),
        options_(options),
        blobs_(std::move(weights)),
        inputs_(InputsOf(registry, def_)) {
    for (const auto& blobs :
         {inputs_.required, inputs_.optional, OutputsOf(def_)}) {
      visible_.insert(blobs.begin(), blobs.end());
    }
  }

  Status Feed(const std::string& blob, const Tensor& value, Stream stream) {
    PF_RETURN_IF_ERROR(NoteVariable(blob, value));
    // What was there may be the caller's memory.
    Tensor fresh;
    Tensor& own = fed_.contains(blob) ? blobs_.GetOrCreate(blob) : fresh;
    PF_RETURN_IF_ERROR(
        own.Resize(value.type(), value.shape(), options_.device));
    const Device mover = own.device().is_cpu() ? value.device() : own.device();
    PF_RETURN_IF_ERROR(OnDevice(mover, [&] {
      const DeviceRuntime& runtime = RuntimeOf(mover);
      PF_RETURN_IF_ERROR(
          runtime.Copy(own.mutable_data(), value.data(), own.bytes(), stream));
      return own.device().is_cpu() ? runtime.Synchronize(stream) : OkStatus();
    }));
    if (fed_.insert(blob).second) blobs_.Set(blob, std::move(fresh));
    return OkStatus();
  }

  Status Bind(const std::string& blob, Tensor tensor) {
    PF_RETURN_IF_ERROR(NoteVariable(blob, tensor));
    if (tensor.device() != options_.device) {
      return InvalidArgument("'", blob, "' is on ", tensor.device(),
                             ", but the net runs on ", options_.device,
                             "; Feed copies it there");
    }
    fed_.erase(blob);
    blobs_.Set(blob, std::move(tensor));
    return OkStatus();
  }

  Status Run(Stream stream) {
    if (net_ != nullptr) {
      PF_RETURN_IF_ERROR(net_->Plan(stream));
      // The passes may have relied on sizes that have now changed.
      if (!net_->operators().ok() && !runs_as_written_) net_.reset();
    }
    if (net_ == nullptr) PF_RETURN_IF_ERROR(Compile(stream));
    Status status = net_->Run(stream);
    // With other inputs, the passes may go through.
    if (!status.ok() && runs_as_written_) net_.reset();
    return status;
  }

  StatusOr<const Tensor*> Get(const std::string& blob) const {
    for (int i = 0; !visible_.contains(blob) && i < def_.op_size(); ++i) {
      const auto& outputs = def_.op(i).output();
      if (std::find(outputs.begin(), outputs.end(), blob) != outputs.end()) {
        return NotFound("blob '", blob,
                        "' is not kept; add it to the net's external_output");
      }
    }
    return blobs_.Get(blob);
  }

  PlannedNet* net() { return net_.get(); }

 private:
  Status NoteVariable(const std::string& blob, const Tensor& tensor) {
    if (!tensor.defined()) {
      return InvalidArgument("the tensor for '", blob, "' holds nothing");
    }
    if (!visible_.contains(blob)) {
      const auto nearest =
          NearestName(blob, {visible_.begin(), visible_.end()});
      return NotFound(
          "the net has no input or output '", blob, "'",
          nearest ? StrCat("; did you mean '", *nearest, "'?") : "");
    }
    const TensorSpec outline = OutlineOf(tensor, inputs_.sizes.contains(blob));
    const auto [entry, is_new] = variables_.try_emplace(blob, outline);
    if (is_new || entry->second != outline) net_.reset();
    entry->second = outline;
    return OkStatus();
  }

  // The net as written if its shapes cannot be known ahead. It then runs, or
  // reports a fault in the user's own terms.
  StatusOr<OptimizedNet> Optimize() {
    std::set<std::string> variables;
    for (const auto& [blob, outline] : variables_) variables.insert(blob);
    StatusOr<OptimizedNet> optimized =
        OptimizeNet(registry_, def_, blobs_, variables, options_.passes);
    runs_as_written_ = !optimized.ok();
    const StatusCode code = optimized.status().code();
    if (options_.passes.precision || (code != StatusCode::kInvalidArgument &&
                                      code != StatusCode::kUnsupported)) {
      return optimized;
    }
    VLOG(1) << "the net is not optimized: " << optimized.status();
    return OptimizedNet{def_};
  }

  Status Compile(Stream stream) {
    for (const std::string& blob : inputs_.required) {
      if (blobs_.Has(blob)) continue;
      return NotFound("the net reads '", blob, "', which was not fed");
    }
    // The passes read sizes, which may still be on their way.
    PF_RETURN_IF_ERROR(Synchronize({options_.device, stream}));
    for (const std::string& blob : std::exchange(derived_, {})) {
      blobs_.Set(blob, Tensor());
    }
    PF_ASSIGN_OR_RETURN(OptimizedNet optimized, Optimize());
    for (auto& [blob, tensor] : optimized.constants) {
      derived_.push_back(blob);
      blobs_.Set(blob, std::move(tensor));
    }
    NetInputs read = InputsOf(registry_, optimized.net);
    read.required.insert(read.required.end(), read.optional.begin(),
                         read.optional.end());
    for (const std::string& blob : read.required) {
      Tensor& tensor = blobs_.GetOrCreate(blob);
      if (!tensor.defined() || tensor.device() == options_.device) continue;
      PF_ASSIGN_OR_RETURN(tensor, tensor.CopyTo(options_.device, stream));
    }
    const bool replay =
        options_.cuda_graph && CanReplay(registry_, optimized.net);
    PF_ASSIGN_OR_RETURN(
        net_, PlannedNet::Create(registry_, std::move(optimized.net), blobs_,
                                 {options_.device, replay}));
    return OkStatus();
  }

  const Registry& registry_;
  const NetDef def_;
  const PredictorOptions options_;
  Workspace blobs_;
  const NetInputs inputs_;
  std::set<std::string> visible_;

  BlobSpecs variables_;        // What the caller has set, with its outline.
  std::set<std::string> fed_;  // Those of them in memory of our own.

  std::vector<std::string> derived_;  // The constants that the passes made.
  std::unique_ptr<PlannedNet> net_;
  bool runs_as_written_ = false;
};

StatusOr<Predictor> Predictor::Create(const Registry& registry, NetDef net,
                                      Workspace weights,
                                      const PredictorOptions& options) {
  return CatchExceptions([&]() -> StatusOr<Predictor> {
    Workspace unused;
    PF_RETURN_IF_ERROR(
        Net::Create(registry, net, unused, {options.device}).status());
    return Predictor(std::make_unique<State>(registry, std::move(net),
                                             std::move(weights), options));
  });
}

Predictor::Predictor(std::unique_ptr<State> state) : state_(std::move(state)) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

Status Predictor::Feed(const std::string& blob, const Tensor& value,
                       Stream stream) {
  return CatchExceptions([&] { return state_->Feed(blob, value, stream); });
}

Status Predictor::Bind(const std::string& blob, Tensor tensor) {
  return CatchExceptions([&] { return state_->Bind(blob, std::move(tensor)); });
}

Status Predictor::Run(Stream stream) {
  return CatchExceptions([&] { return state_->Run(stream); });
}

StatusOr<const Tensor*> Predictor::Get(const std::string& blob) const {
  return CatchExceptions([&] { return state_->Get(blob); });
}

PlannedNet* Predictor::planned_net() { return state_->net(); }

}  // namespace portafilter
