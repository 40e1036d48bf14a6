// Finds a norm however a net spells it.
//
// The nodes that follow from one value by means over the same axes and by
// element-wise arithmetic with scalars are computed on made-up values of
// several magnitudes. Each result is compared with what a norm would give.
#ifndef PORTAFILTER_GRAPH_PASSES_SPELT_NORM_H_
#define PORTAFILTER_GRAPH_PASSES_SPELT_NORM_H_

#include <cstddef>
#include <optional>

#include "core/status.h"
#include "graph/graph.h"
#include "graph/passes/readers.h"

namespace portafilter {

// It has no scale or shift.
struct SpeltNorm {
  ValueId argument;
  Shape axes;    // Those that are averaged.
  bool centers;  // Otherwise it takes the mean to be 0.
  float epsilon;
  size_t last;  // The node that gives the result.
};

StatusOr<std::optional<SpeltNorm>> FindNormOf(const Graph& graph,
                                              const Readers& readers,
                                              ValueId argument);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_SPELT_NORM_H_
