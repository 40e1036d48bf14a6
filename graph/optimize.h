// Rewrites a net so that it computes the same outputs faster.
#ifndef PORTAFILTER_GRAPH_OPTIMIZE_H_
#define PORTAFILTER_GRAPH_OPTIMIZE_H_

#include <map>
#include <set>
#include <string>

#include "core/registry.h"
#include "core/status.h"
#include "core/tensor.h"
#include "core/workspace.h"
#include "graph/passes/options.h"
#include "proto/net.pb.h"

namespace portafilter {

struct OptimizedNet {
  // It has the original's outputs (its external_output, or else the last
  // operator's first output), and updates the same inputs.
  NetDef net;
  // The new blobs that it reads, on the CPU. Their names are not in use.
  std::map<std::string, Tensor> constants;
};

// `blobs` holds all that the net reads, on any device. Each is taken to be
// constant, unless it is among the `variables`, an operator writes it, or it is
// an operator's first input. The result suits variables of the same types and
// ranks: at other sizes it gives the same outputs, or else a shape error.
//
// A net that declares its inputs, as an ONNX model does, has no other
// variables. Its result may declare them with the sizes that they have in
// `blobs`.
StatusOr<OptimizedNet> OptimizeNet(const Registry& registry, NetDef net,
                                   const Workspace& blobs,
                                   const std::set<std::string>& variables,
                                   const OptimizeOptions& options = {});

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_OPTIMIZE_H_
