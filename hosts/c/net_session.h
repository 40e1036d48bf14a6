// Brings a host's tensors to a Session, for one run at a time.
#ifndef PORTAFILTER_HOSTS_C_NET_SESSION_H_
#define PORTAFILTER_HOSTS_C_NET_SESSION_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/runtime/session.h"
#include "graph/runtime/timing.h"
#include "hosts/c/hosted_net.h"

namespace portafilter {

using NamedWeights = std::map<std::string, const Tensor*>;

// One thread at a time may use it.
class NetSession {
 public:
  explicit NetSession(std::shared_ptr<const HostedNet> net);

  Status Run(NamedViews inputs, void* stream);
  Status RunInto(NamedViews inputs, const NamedViews& outputs, void* stream);
  StatusOr<const Tensor*> Output(std::string_view name) const;
  // As they are once the stream's work is done, which it waits for.
  StatusOr<NamedWeights> Weights(void* stream) const;
  Status SaveWeights(const std::string& path, int32_t format,
                     void* stream) const;
  // An empty `weights_path` puts the weights in the net's file.
  Status Save(const std::string& path, const std::string& weights_path,
              void* stream) const;
  StatusOr<SessionTimes> Time(const NamedViews& inputs);
  const HostedNet& net() const { return *net_; }
  const Session& session() const { return session_; }

 private:
  // Null if no operator reads the blob.
  const Value* InputNamed(const std::string& name) const;
  Status CheckNames(const NamedViews& inputs) const;
  Status CheckOutputs(const NamedViews& inputs,
                      const NamedViews& outputs) const;
  bool OverlapsAnOutput(const HostTensor& view) const;
  // Returns whether the view now lies in memory that stays put.
  StatusOr<bool> StageIfNeeded(const std::string& name, HostTensor& view,
                               const RunOptions& run);
  void ForgetAllBut(const NamedViews& inputs);
  Status Supply(const std::string& name, const HostTensor& view, Stream stream);

  Status SupplyAll(NamedViews inputs, RunOptions& run);
  Status RunWithOutputs(const NamedViews& outputs, const RunOptions& run);

  // First, so that it outlives the rest.
  std::shared_ptr<const HostedNet> net_;
  std::map<std::string, Tensor> staging_;
  Session session_;
  std::vector<std::string> for_one_run_;  // What the last run was given.
  bool has_outputs_ = false;
};

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_NET_SESSION_H_
