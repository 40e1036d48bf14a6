// Runs the nodes that ONNX Runtime has fused, as one net.
#ifndef PORTAFILTER_HOSTS_ONNXRUNTIME_REGION_H_
#define PORTAFILTER_HOSTS_ONNXRUNTIME_REGION_H_

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "hosts/onnxruntime/api.h"
#include "hosts/onnxruntime/gpu.h"
#include "hosts/onnxruntime/options.h"
#include "hosts/onnxruntime/streams.h"

namespace portafilter::ort {

// Threads may run it at once.
class Region : public OrtNodeComputeInfo {
 public:
  // `gpu` is null on the CPU. The graph and the node need not outlive this.
  Region(pf_runtime* runtime, std::shared_ptr<Gpu> gpu, const Options& options,
         const Ort::ConstGraph& graph, const Ort::ConstNode& fused);

 private:
  struct Session {
    Owned<pf_session> handle;
    // The end of its last run, which may have been on another stream.
    std::optional<Event> last_use;
  };

  struct Input {
    std::string name;
    size_t index;  // Among the fused node's.
  };

  std::unique_ptr<Session> TakeSession();
  void Run(const Ort::KernelContext& context);
  void RunSession(pf_session* session, const Ort::KernelContext& context,
                  Gpu::Stream stream) const;
  void* Address(const void* memory) const;

  pf_runtime* runtime_;
  std::shared_ptr<Gpu> gpu_;
  pf_device device_;
  Owned<pf_net> net_;
  std::vector<Input> inputs_;
  std::vector<std::string> outputs_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Session>> idle_;
};

}  // namespace portafilter::ort

#endif  // PORTAFILTER_HOSTS_ONNXRUNTIME_REGION_H_
