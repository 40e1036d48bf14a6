// A net and its weights, which threads share.
#ifndef PORTAFILTER_HOSTS_C_HOSTED_NET_H_
#define PORTAFILTER_HOSTS_C_HOSTED_NET_H_

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/net_analysis.h"
#include "core/workspace.h"
#include "hosts/c/runtime.h"
#include "hosts/c/tensor_view.h"
#include "operators/optimize/optimize.h"
#include "proto/net.pb.h"

namespace portafilter {

using NamedViews = std::map<std::string, TensorView>;

StatusOr<NamedViews> ViewsOf(std::span<const pf_named_tensor> tensors);

// Any thread may call it.
class HostedNet {
 public:
  // None runs the net as written.
  using Passes = std::optional<OptimizeOptions>;

  // The net in the form that runs.
  struct Form {
    NetDef def;
    // All that it reads and never writes, but for the inputs.
    std::map<std::string, Tensor> constants;
  };

  // Of each input, what the passes rely on: its type and its rank.
  using Outline = std::map<std::string, std::pair<DataType, size_t>>;

  static StatusOr<std::shared_ptr<const HostedNet>> Create(
      std::shared_ptr<const HostRuntime> runtime, NetDef def,
      std::optional<NetDef> init, const NamedViews& weights,
      const Passes& passes, const Context& context);

  Outline OutlineOf(const NamedViews& inputs) const;

  // Each is made once for each outline, which waits for the stream. The inputs'
  // tensors are in `fed`. Optimized gives null if the passes do not apply.
  StatusOr<const Form*> Optimized(const Outline& outline, const Workspace& fed,
                                  Stream stream) const;
  StatusOr<const Form*> AsWritten(const Outline& outline, Stream stream) const;

  // Sizes stay on the CPU, so that reading them needs no wait.
  Device HomeOf(const std::string& blob) const;

  // Whether a session must hold the blob itself: the net writes or returns it.
  bool IsPrivate(const std::string& blob) const {
    return private_.contains(blob);
  }
  bool MayBeFed(const std::string& blob) const {
    return feedable_.contains(blob);
  }

  const HostRuntime& runtime() const { return *runtime_; }
  Device device() const { return device_; }
  const Workspace& weights() const { return weights_; }  // On the CPU.
  const std::vector<std::string>& inputs() const { return inputs_; }
  const std::vector<std::string>& outputs() const { return outputs_; }

 private:
  using Forms = std::map<Outline, std::unique_ptr<const Form>>;

  HostedNet() = default;

  Status RunInitNet(NetDef init, Stream stream);
  void ListBlobs();
  StatusOr<std::unique_ptr<const Form>> MakeForm(OptimizedNet net,
                                                 const Outline& outline,
                                                 Stream stream) const;

  // First, so that it outlives the rest.
  std::shared_ptr<const HostRuntime> runtime_;
  Device device_;
  Passes passes_;
  NetDef def_;
  Workspace weights_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  std::set<std::string> sizes_;
  std::set<std::string> feedable_;
  std::set<std::string> private_;

  mutable std::mutex mutex_;
  mutable Forms optimized_;
  mutable Forms as_written_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_HOSTED_NET_H_
