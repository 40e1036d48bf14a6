// Carries an optimized graph over to variables of other sizes.
#ifndef PORTAFILTER_GRAPH_PASSES_DERIVED_H_
#define PORTAFILTER_GRAPH_PASSES_DERIVED_H_

#include "core/status.h"
#include "graph/graph.h"
#include "graph/inference.h"

namespace portafilter {

// The `imported` graph with its types for those variables. The values that
// `optimized` has as derived ones are constants in it.
StatusOr<Graph> DeriveAgain(const Graph& optimized, const Graph& imported,
                            const InputSpecs& variables);

// Whether `optimized` still computes what `imported` does. The variables must
// have the types and ranks that it was made for.
bool HoldsFor(const Graph& optimized, const Graph& imported,
              const InputSpecs& variables);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_DERIVED_H_
