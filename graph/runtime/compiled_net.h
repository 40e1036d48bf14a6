// A graph and its weights on one device, for any number of sessions.
#ifndef PORTAFILTER_GRAPH_RUNTIME_COMPILED_NET_H_
#define PORTAFILTER_GRAPH_RUNTIME_COMPILED_NET_H_

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "core/device.h"
#include "core/status.h"
#include "core/tensor.h"
#include "graph/graph.h"
#include "graph/inference.h"
#include "graph/passes/options.h"
#include "graph/runtime/program.h"

namespace portafilter {

// What it computes never changes. It optimizes the graph when a session first
// needs that, and remembers the result for the others. Any thread may call it.
class CompiledNet {
 public:
  // Each holds its own folded weights, so few are kept.
  static constexpr size_t kMaxPrograms = 4;

  // The graph's weights are best on the CPU: then only what the optimized graph
  // reads takes GPU memory.
  CompiledNet(Graph graph, Device device, const OptimizeOptions& passes);

  // As it was imported. A program's inputs and outputs have the same ids.
  const Graph& graph() const { return graph_; }
  Device device() const { return device_; }

  // Where an input is best kept: on the device, or on the CPU if it only holds
  // sizes.
  Device HomeOf(ValueId input) const;
  bool IsReadAsSizes(ValueId input) const { return uses_[input].as_sizes; }

  // A program that suits those inputs. An earlier one serves if they have the
  // same types and ranks, and its passes still hold at their sizes. Making one
  // waits for the stream. An error names the operators as the user wrote them.
  StatusOr<std::shared_ptr<const Program>> ProgramFor(const InputSpecs& fed,
                                                      Stream stream) const;

  // The derived values that the program reads, for those inputs.
  using DerivedValues = std::unordered_map<ValueId, Tensor>;
  StatusOr<DerivedValues> Derive(const Program& program, const InputSpecs& fed,
                                 Stream stream) const;

  // An input's data in its home. It is copied there once.
  StatusOr<const Tensor*> Weight(ValueId input, Stream stream) const;

 private:
  struct Variant {
    InputSpecs made_for;
    std::shared_ptr<const Program> program;
  };

  StatusOr<InputSpecs> AllVariables(const InputSpecs& fed, Stream stream) const;
  bool Suits(const Variant& variant, const InputSpecs& variables) const;
  StatusOr<std::shared_ptr<const Program>> Compile(const InputSpecs& variables,
                                                   Stream stream) const;

  const Graph graph_;
  const Device device_;
  const OptimizeOptions passes_;
  const std::vector<Uses> uses_;

  mutable std::mutex variants_mutex_;
  mutable std::list<Variant> variants_;  // The last one used comes first.
  mutable std::mutex uploads_mutex_;
  mutable std::unordered_map<ValueId, Tensor> uploads_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_RUNTIME_COMPILED_NET_H_
