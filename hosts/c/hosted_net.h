// A net that threads share, and one thread's way to run it.
#ifndef PORTAFILTER_HOSTS_C_HOSTED_NET_H_
#define PORTAFILTER_HOSTS_C_HOSTED_NET_H_

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/net.h"
#include "hosts/c/runtime.h"
#include "hosts/c/tensor_view.h"
#include "proto/net.pb.h"

namespace portafilter {

using NamedViews = std::map<std::string, TensorView>;

StatusOr<NamedViews> ViewsOf(std::span<const pf_named_tensor> tensors);

// Never changes once it is made.
struct HostedNet {
  static StatusOr<std::shared_ptr<const HostedNet>> Create(
      std::shared_ptr<const HostRuntime> runtime, NetDef def,
      std::optional<NetDef> init, const NamedViews& weights,
      const Context& context);

  // First, so that it outlives the rest.
  std::shared_ptr<const HostRuntime> runtime;
  Device device;
  NetDef def;
  Workspace weights;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // What a run may be given: the inputs, the weights and unused external
  // inputs.
  std::set<std::string> feedable;
  // What a session must hold itself: all that the net writes or returns.
  std::set<std::string> owned;
};

// One thread at a time may use it.
class NetSession {
 public:
  static StatusOr<std::unique_ptr<NetSession>> Create(
      std::shared_ptr<const HostedNet> net);

  Status Run(const NamedViews& inputs, void* stream);
  StatusOr<const Tensor*> Output(std::string_view name) const;

 private:
  explicit NetSession(std::shared_ptr<const HostedNet> net)
      : net_(std::move(net)) {}

  Status CheckNames(const NamedViews& inputs) const;
  Status TakeWeight(const std::string& name, Stream stream);
  Status Feed(const std::string& name, const TensorView& view, Stream stream);

  std::shared_ptr<const HostedNet> net_;
  Workspace workspace_;
  std::optional<Net> runner_;
  // The weights that the next run must put in the workspace.
  std::vector<std::string> absent_weights_;
  std::map<std::string, Tensor> staging_;
  bool has_outputs_ = false;
};

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_HOSTED_NET_H_
