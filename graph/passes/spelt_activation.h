// Finds an activation however a net spells it.
//
// A run of element-wise operators that reads one value, and otherwise only
// constants of one element, is a function of one variable. It is computed in
// float64 on a fine grid and over the whole range of float32, and compared with
// each row of the table of activations. So no spelling needs a pattern.
#ifndef PORTAFILTER_GRAPH_PASSES_SPELT_ACTIVATION_H_
#define PORTAFILTER_GRAPH_PASSES_SPELT_ACTIVATION_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "core/status.h"
#include "graph/graph.h"
#include "graph/passes/readers.h"
#include "operators/conv/activation.h"

namespace portafilter {

struct SpeltActivation {
  Activation activation;
  // In order. Nothing else reads any result but the last one's.
  std::vector<size_t> nodes;
};

enum class Sharing {
  kNone,      // Nothing else reads the argument.
  kArgument,  // Other nodes may. A run of one node is then not worth finding.
};

// The longest such run, if there is one.
StatusOr<std::optional<SpeltActivation>> FindActivationOf(
    const Graph& graph, const Readers& readers, ValueId argument,
    Sharing sharing = Sharing::kNone);

// The one that the node at `index` computes by itself, if any.
StatusOr<std::optional<Activation>> ActivationOf(const Graph& graph,
                                                 size_t index);

// Gives an operator the arguments `activation` and `activation_alpha`.
void SetActivation(Activation activation, OperatorDef& def);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_SPELT_ACTIVATION_H_
