// One operator of a graph.
#ifndef PORTAFILTER_GRAPH_NODE_H_
#define PORTAFILTER_GRAPH_NODE_H_

#include <cstddef>
#include <vector>

#include "core/arguments.h"
#include "core/schema.h"
#include "core/traits.h"

namespace portafilter {

// An index into a graph's values. It holds in copies of the graph too.
using ValueId = int;

struct Node {
  // Its blob names are the user's own, for messages and random seeds. What the
  // node reads and writes is in `inputs` and `outputs`.
  const OperatorDef& def() const { return args.def(); }

  // Whether the outputs follow from the inputs and arguments alone.
  bool IsPure() const {
    return traits.execution == ExecutionKind::kReplayable ||
           traits.execution == ExecutionKind::kInvolvesHost;
  }
  bool IsLayer() const { return traits.layer != LayerKind::kNone; }
  bool IsConvolution() const {
    return traits.layer == LayerKind::kConvolution ||
           traits.layer == LayerKind::kTransposedConvolution;
  }

  bool ReadsSizes(size_t input) const {
    return PortAt(schema->inputs, input).holds_sizes;
  }
  bool WritesSizes(size_t output) const {
    return PortAt(schema->outputs, output).holds_sizes;
  }
  bool ReadsElements(size_t input) const;
  bool Accumulates(size_t output) const;

  // Indexes into `inputs` and `outputs`.
  std::vector<size_t> ImageInputs() const;
  std::vector<size_t> ImageOutputs() const;

  // For an operator that has an `order`.
  bool IsChannelsFirst() const;
  size_t ChannelAxis(size_t rank) const {
    return IsChannelsFirst() ? 1 : rank - 1;
  }
  // For a convolution.
  bool HasActivation() const;

  const Schema* schema;
  Arguments args;
  Traits traits;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_NODE_H_
