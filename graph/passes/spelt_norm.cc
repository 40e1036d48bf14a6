#include "graph/passes/spelt_norm.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "graph/passes/constants.h"
#include "graph/passes/probe.h"
#include "graph/passes/queries.h"

namespace portafilter {
namespace {

using Numbers = std::vector<double>;

constexpr size_t kMostNodes = 14;
// The first is so small that epsilon decides the result.
constexpr double kMagnitudes[] = {0x1p-40, 0x1p-16, 0x1p-8, 1, 0x1p8, 0x1p20};

struct Candidates {
  std::vector<size_t> nodes;
  Shape axes;
};

Candidates NodesAfter(const Graph& graph, const Readers& readers,
                      ValueId argument) {
  Candidates found;
  std::set<ValueId> values = {argument};
  std::set<size_t> waiting(readers.All(argument).begin(),
                           readers.All(argument).end());
  while (!waiting.empty() && found.nodes.size() < kMostNodes) {
    const size_t index = waiting.extract(waiting.begin()).value();
    const Node& node = graph.nodes()[index];
    const std::optional<Shape> axes =
        Ask(graph, node, node.traits.averaged_axes);
    if (axes ? !ReadsConstants(graph, node, 1) ||
                   (!found.axes.empty() && axes != found.axes)
             : !IsElementwise(graph, node) ||
                   !std::ranges::all_of(node.inputs, [&](ValueId id) {
                     const Value& input = graph.value(id);
                     return values.contains(id) ||
                            (input.is_constant && input.data->size() == 1);
                   })) {
      continue;
    }
    const ValueId result = node.outputs[0];
    if (graph.type(result).element != graph.type(argument).element ||
        graph.type(result).rank() != graph.type(argument).rank() ||
        graph.value(result).IsPinned()) {
      continue;
    }
    if (axes) found.axes = *axes;
    found.nodes.push_back(index);
    values.insert(result);
    waiting.insert(readers.All(result).begin(), readers.All(result).end());
  }
  return found;
}

// Values of both signs, whose mean is not 0.
Numbers Sample(int64_t count, double magnitude) {
  Numbers sample(count);
  for (int64_t i = 0; i < count; ++i) {
    sample[i] = magnitude * (0.5 + 2 * std::cos(2.4 * static_cast<double>(i)));
  }
  return sample;
}

// Subtracts the mean if it `centers`, and returns the mean square.
double Spread(bool centers, Numbers& x) {
  const auto count = static_cast<double>(x.size());
  double mean = 0;
  for (const double value : x) mean += centers ? value / count : 0;
  double spread = 0;
  for (double& value : x) {
    value -= mean;
    spread += value * value / count;
  }
  return spread;
}

// That of the norm which gives those results, one for each magnitude.
std::optional<float> EpsilonOf(bool centers,
                               const std::vector<Numbers>& results,
                               double tolerance) {
  double epsilon = 0;
  for (size_t at = 0; at < results.size(); ++at) {
    const Numbers& y = results[at];
    Numbers x = Sample(std::ssize(y), kMagnitudes[at]);
    const double spread = Spread(centers, x);
    if (at == 0) epsilon = std::max(std::pow(x[0] / y[0], 2) - spread, 0.0);
    for (size_t i = 0; i < x.size(); ++i) {
      const double scale = 1 / std::sqrt(spread + epsilon);
      if (!(std::abs(y[i] - x[i] * scale) <=
            tolerance * std::sqrt(spread) * scale))
        return std::nullopt;
    }
  }
  if (!(epsilon < 1)) return std::nullopt;
  return static_cast<float>(epsilon);
}

}  // namespace

StatusOr<std::optional<SpeltNorm>> FindNormOf(const Graph& graph,
                                              const Readers& readers,
                                              ValueId argument) {
  const ValueType& type = graph.type(argument);
  if (!type.IsComplete() || !IsFloat(*type.element) ||
      graph.value(argument).IsPinned()) {
    return std::nullopt;
  }
  const auto [nodes, axes] = NodesAfter(graph, readers, argument);
  if (axes.empty() || nodes.size() < 4) return std::nullopt;
  Shape shape(*type.rank(), 1);
  for (const int64_t axis : axes) shape[axis] = 2;
  // Enough to show a clamp on values far from the mean.
  shape[axes.back()] = 61;

  std::map<size_t, std::vector<Numbers>> results;
  for (const double magnitude : kMagnitudes) {
    std::map<ValueId, Tensor> values;
    PF_ASSIGN_OR_RETURN(
        values[argument],
        Tensor::FromValues(DataType::kFloat64, shape,
                           Sample(NumElements(shape), magnitude)));
    if (!Probe(graph, nodes, values).ok()) return std::nullopt;
    for (const size_t index : nodes) {
      const Node& node = graph.nodes()[index];
      const Tensor& result = values[node.outputs[0]];
      if (result.shape() != shape || node.inputs.size() != 2 ||
          graph.value(node.inputs[1]).is_constant)
        continue;
      PF_ASSIGN_OR_RETURN(results[index].emplace_back(), result.ToValues());
    }
  }
  for (const auto& [index, found] : results) {
    for (const bool centers : {true, false}) {
      if (const auto epsilon = EpsilonOf(centers, found, 0x1p-30)) {
        return SpeltNorm{argument, axes, centers, *epsilon, index};
      }
    }
  }
  return std::nullopt;
}

}  // namespace portafilter
