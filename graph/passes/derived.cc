#include "graph/passes/derived.h"

#include <algorithm>
#include <vector>

#include "graph/passes/constants.h"

namespace portafilter {
namespace {

// For each imported node, whether it was folded and bears on a derived value or
// on sizes. That leaves out the arithmetic on weights.
std::vector<bool> NodesToCompute(const Graph& optimized,
                                 const Graph& imported) {
  std::vector<bool> is_needed(imported.num_values());
  std::vector<bool> computes(imported.nodes().size());
  for (size_t at = computes.size(); at-- > 0;) {
    const Node& node = imported.nodes()[at];
    computes[at] = std::ranges::any_of(node.outputs, [&](ValueId id) {
      const Value& known = optimized.value(id);
      return known.derived_from || (known.is_precomputed && is_needed[id]);
    });
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.ReadsSizes(i) || (computes[at] && node.ReadsElements(i))) {
        is_needed[node.inputs[i]] = true;
      }
    }
  }
  return computes;
}

bool ReliesOnSizes(const Graph& graph) {
  for (ValueId id = 0; id < graph.num_values(); ++id) {
    if (graph.value(id).derived_from) return true;
  }
  return !graph.assumptions().empty();
}

// Forgets what `trial` knows of the old sizes, and tells it what `fresh` knows.
void Refresh(const Graph& fresh, Graph& trial) {
  for (ValueId id = 0; id < trial.num_values(); ++id) {
    Value& value = trial.value(id);
    if (value.derived_from) {
      value.type = fresh.type(*value.derived_from);
      value.data = fresh.value(*value.derived_from).data;
    } else if (!value.is_precomputed && !value.is_input) {
      value.type = id < fresh.num_values() ? fresh.type(id) : ValueType();
    }
  }
}

}  // namespace

StatusOr<Graph> DeriveAgain(const Graph& optimized, const Graph& imported,
                            const InputSpecs& variables) {
  const std::vector<bool> computes = NodesToCompute(optimized, imported);
  Graph graph = imported;
  PF_RETURN_IF_ERROR(TypeInputs(graph, variables));
  for (size_t at = 0; at < computes.size(); ++at) {
    const Node& node = graph.nodes()[at];
    PF_RETURN_IF_ERROR(InferNode(graph, node));
    if (computes[at]) PF_RETURN_IF_ERROR(Precompute(graph, node));
  }
  return graph;
}

// The passes rely on ranks throughout. Where they relied on sizes, other sizes
// give a shape error or break an assumption.
bool HoldsFor(const Graph& optimized, const Graph& imported,
              const InputSpecs& variables) {
  Graph trial = optimized;
  std::optional<Graph> fresh;
  if (ReliesOnSizes(optimized)) {
    StatusOr<Graph> derived = DeriveAgain(optimized, imported, variables);
    if (!derived.ok()) return false;
    Refresh(fresh.emplace(*std::move(derived)), trial);
  }
  if (!InferTypes(trial, variables).ok()) return false;
  for (const Node& node : optimized.nodes()) {
    for (const ValueId id : node.outputs) {
      if (trial.type(id).rank() != optimized.type(id).rank()) return false;
    }
  }
  if (!fresh) return true;
  // It has the sizes that the optimized graph no longer reads.
  for (const ValueId id : trial.inputs())
    trial.value(id).type = fresh->type(id);
  return std::ranges::all_of(
      trial.assumptions(), [&](const Assumption& assumed) {
        const std::optional<TensorSpecs> specs = trial.SpecsOf(assumed.values);
        return specs && assumed.holds(*specs);
      });
}

}  // namespace portafilter
