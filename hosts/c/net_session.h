// One thread's way to run a net.
#ifndef PORTAFILTER_HOSTS_C_NET_SESSION_H_
#define PORTAFILTER_HOSTS_C_NET_SESSION_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "core/planned_net.h"
#include "hosts/c/hosted_net.h"

namespace portafilter {

// One thread at a time may use it.
class NetSession {
 public:
  explicit NetSession(std::shared_ptr<const HostedNet> net)
      : net_(std::move(net)) {}
  NetSession(const NetSession&) = delete;
  NetSession& operator=(const NetSession&) = delete;

  Status Run(NamedViews inputs, void* stream);
  StatusOr<const Tensor*> Output(std::string_view name) const;

 private:
  Status CheckNames(const NamedViews& inputs) const;
  Status CopyPrivateWeights(Stream stream);
  Status DetachFromOutputs(NamedViews& inputs, Stream stream);
  Status Feed(const std::string& name, const TensorView& view, Stream stream);
  // Sets `runner_`, and plans it for the inputs.
  Status Plan(HostedNet::Outline outline, Stream stream);
  Status Use(const HostedNet::Form& form);

  // First, so that it outlives the rest.
  std::shared_ptr<const HostedNet> net_;
  Workspace workspace_;
  std::map<std::string, Tensor> staging_;
  bool has_private_weights_ = false;
  bool has_outputs_ = false;

  // What `runner_` was made for.
  HostedNet::Outline outline_;
  bool is_optimized_ = false;
  std::unique_ptr<PlannedNet> runner_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_NET_SESSION_H_
