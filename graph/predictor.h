// Runs a net as fast as Portafilter can.
#ifndef PORTAFILTER_GRAPH_PREDICTOR_H_
#define PORTAFILTER_GRAPH_PREDICTOR_H_

#include <memory>
#include <string>

#include "core/device.h"
#include "core/registry.h"
#include "core/status.h"
#include "core/tensor.h"
#include "core/workspace.h"
#include "graph/optimize.h"

namespace portafilter {

class Session;

struct PredictorOptions {
  Device device;
  OptimizeOptions passes;
  // On a GPU, replay the net as a CUDA graph while its inputs and outputs keep
  // their shapes and addresses.
  bool cuda_graph = true;
};

// Optimizes the net for its inputs, shares memory between its activations, and
// replays it. Inputs may change shape, and any weight may be fed anew: it then
// does again what that outdates. One thread at a time may use it.
class Predictor {
 public:
  // `weights` may be on any device; on the CPU, only what the optimized net
  // reads takes GPU memory. The registry must outlive the predictor.
  static StatusOr<Predictor> Create(const Registry& registry, NetDef net,
                                    Workspace weights,
                                    const PredictorOptions& options = {});

  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  // Queues a copy of an input, from any device, into memory that stays put.
  Status Feed(const std::string& blob, const Tensor& value,
              Stream stream = nullptr);

  // Takes the tensor itself as an input, or as the memory of an output. With
  // Tensor::Borrow, on the predictor's device, nothing is copied.
  Status Bind(const std::string& blob, Tensor tensor);

  // GPU work is queued on `stream`, not waited for.
  Status Run(Stream stream = nullptr);

  // An output (see OptimizedNet), an input or a weight. It is good until the
  // next call of another method.
  StatusOr<const Tensor*> Get(const std::string& blob) const;

  // For Portafilter's own tools: the session that it runs.
  Session& session();

 private:
  struct State;

  explicit Predictor(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PREDICTOR_H_
