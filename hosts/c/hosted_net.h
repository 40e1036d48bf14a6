// A net and its weights, which threads share.
#ifndef PORTAFILTER_HOSTS_C_HOSTED_NET_H_
#define PORTAFILTER_HOSTS_C_HOSTED_NET_H_

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "graph/formats/model.h"
#include "graph/runtime/compiled_net.h"
#include "hosts/c/host_tensor.h"
#include "hosts/c/runtime.h"
#include "proto/net.pb.h"

namespace portafilter {

using NamedViews = std::map<std::string, HostTensor>;

StatusOr<NamedViews> ViewsOf(std::span<const pf_named_tensor> tensors);

// Immutable, so any thread may read it.
struct HostedNet {
  struct Options {
    OptimizeOptions passes;
    bool cuda_graph = true;
    bool borrows_weights = false;
  };

  static StatusOr<std::shared_ptr<const HostedNet>> Create(
      std::shared_ptr<const HostRuntime> runtime, Model model,
      std::optional<NetDef> init, const NamedViews& weights,
      const Options& options, const Context& context);

  // First, so that it outlives the rest.
  std::shared_ptr<const HostRuntime> runtime;
  std::shared_ptr<const CompiledNet> compiled;
  Options options;
  NetDef header;  // All of the net but its operators.
  // Whether its sessions record CUDA graphs.
  bool replays = false;

  // As in pf_net_info.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> state;
  // A run may give these even if no operator reads them.
  std::set<std::string> external_inputs;
};

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_HOSTED_NET_H_
