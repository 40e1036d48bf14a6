#include "graph/passes/spelt_activation.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "core/argument_editor.h"
#include "graph/passes/constants.h"
#include "graph/passes/probe.h"
#include "graph/passes/queries.h"

namespace portafilter {
namespace {

// The tanh form of GELU takes nine.
constexpr size_t kMostNodes = 12;

// The first is -1, where a function's value is the negative of its alpha.
const std::vector<double>& Probes() {
  static const auto* const probes = [] {
    constexpr double kGridEnd = 10;
    auto* points = new std::vector<double>{-1, FLT_MAX, -FLT_MAX};
    for (int i = -320; i <= 320; ++i) points->push_back(i * kGridEnd / 320);
    for (int i = -24 * 2; i < FLT_MAX_EXP * 2; ++i) {
      points->insert(points->end(), {std::exp2(i / 2.0), -std::exp2(i / 2.0)});
    }
    return points;
  }();
  return *probes;
}

// Nodes that depend on one value, taken in the graph's order.
class Run {
 public:
  Run(const Graph& graph, const Readers& readers, ValueId argument,
      Sharing sharing)
      : graph_(graph), readers_(readers), argument_(argument) {
    Add(argument);
    if (sharing == Sharing::kNone) return;
    optional_.swap(waiting_);
    is_seen_outside_ = graph.value(argument).IsPinned();
  }

  const std::vector<size_t>& nodes() const { return nodes_; }

  // Takes the next reader. False if there is none, or it does not belong.
  bool Grow() {
    while (!optional_.empty() &&
           (waiting_.empty() || *optional_.begin() <= *waiting_.begin())) {
      const size_t reader = optional_.extract(optional_.begin()).value();
      if (Belongs(graph_.nodes()[reader])) waiting_.insert(reader);
    }
    if (waiting_.empty() || is_seen_outside_ || nodes_.size() == kMostNodes) {
      return false;
    }
    const size_t next = *waiting_.begin();
    const Node& node = graph_.nodes()[next];
    if (!Belongs(node)) return false;
    waiting_.erase(next);
    nodes_.push_back(next);
    is_closed_ = waiting_.empty();
    Add(node.outputs[0]);
    return true;
  }

  // Whether nothing else needs any value but the last.
  bool is_closed() const { return is_closed_; }

 private:
  void Add(ValueId id) {
    values_.insert(id);
    is_seen_outside_ = graph_.value(id).IsVisible();
    waiting_.insert(readers_.All(id).begin(), readers_.All(id).end());
  }

  bool Belongs(const Node& node) const {
    if (!IsElementwise(graph_, node)) return false;
    const Value& result = graph_.value(node.outputs[0]);
    const ValueType& type = graph_.type(argument_);
    return !result.IsPinned() && result.type.element == type.element &&
           result.type.rank() == type.rank() &&
           std::ranges::all_of(node.inputs, [&](ValueId id) {
             return values_.contains(id) || IsScalar(graph_.value(id));
           });
  }

  const Graph& graph_;
  const Readers& readers_;
  ValueId argument_;
  std::set<ValueId> values_;
  std::set<size_t> waiting_;   // Their readers that are not yet in the run.
  std::set<size_t> optional_;  // The readers of a shared argument.
  std::vector<size_t> nodes_;
  bool is_closed_ = false;
  bool is_seen_outside_ = false;
};

// The largest difference, as a share of the argument or the right result.
double Distance(Activation activation, const std::vector<double>& results) {
  double distance = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const double x = Probes()[i];
    const double right = Activate(activation, x);
    const double error = std::abs(results[i] - right);
    if (error == 0) continue;
    if (std::isnan(error)) return INFINITY;
    distance = std::max(distance, error / std::max(std::min(std::abs(x), 1.0),
                                                   std::abs(right)));
  }
  return distance;
}

std::optional<Activation> Nearest(const std::vector<double>& results,
                                  double tolerance) {
  std::optional<Activation> nearest;
  for (size_t kind = 0; kind < kActivations.size(); ++kind) {
    const Activation activation(
        static_cast<Activation::Kind>(kind),
        kActivations[kind].has_alpha ? static_cast<float>(-results[0]) : 0);
    if (!IsPointwise(activation) || !std::isfinite(activation.alpha)) continue;
    if (const double distance = Distance(activation, results);
        distance < tolerance) {
      nearest = activation;
      tolerance = distance;
    }
  }
  return nearest;
}

// Of a sole reader whose traits say which it is.
std::optional<SpeltActivation> StatedActivation(const Graph& graph,
                                                const Readers& readers,
                                                ValueId argument) {
  const std::optional<size_t> reader = readers.Sole(argument);
  if (!reader) return std::nullopt;
  const auto kind = FindActivation(graph.nodes()[*reader].traits.activation);
  if (!kind || kActivations[*kind].has_alpha) return std::nullopt;
  return SpeltActivation{*kind, {*reader}};
}

// The longest of those beginnings of the run that is an activation.
StatusOr<std::optional<SpeltActivation>> Identify(const Graph& graph,
                                                  ValueId argument,
                                                  std::vector<size_t> nodes,
                                                  std::vector<size_t> lengths) {
  const ValueType& type = graph.type(argument);
  if (!type.element || !IsFloat(*type.element) || type.rank().value_or(0) == 0)
    return std::nullopt;
  std::map<ValueId, Tensor> values;
  Shape shape(*type.rank(), 1);
  shape.back() = std::ssize(Probes());
  PF_ASSIGN_OR_RETURN(values[argument],
                      Tensor::FromValues(DataType::kFloat64, shape, Probes()));
  // An outside operator need not take float64.
  if (!Probe(graph, nodes, values).ok()) return std::nullopt;
  for (; !lengths.empty(); lengths.pop_back()) {
    nodes.resize(lengths.back());
    PF_ASSIGN_OR_RETURN(
        const std::vector<double> results,
        values[graph.nodes()[nodes.back()].outputs[0]].ToValues());
    if (results.size() != Probes().size()) continue;
    if (const auto found =
            Nearest(results, ToleranceOf(graph, nodes, *type.element))) {
      return SpeltActivation{*found, std::move(nodes)};
    }
  }
  return std::nullopt;
}

}  // namespace

StatusOr<std::optional<SpeltActivation>> FindActivationOf(
    const Graph& graph, const Readers& readers, ValueId argument,
    Sharing sharing) {
  std::optional<SpeltActivation> stated =
      StatedActivation(graph, readers, argument);
  Run run(graph, readers, argument, sharing);
  std::vector<size_t> closed_lengths;
  while (run.Grow()) {
    if (run.is_closed()) closed_lengths.push_back(run.nodes().size());
  }
  if (closed_lengths.empty()) return stated;
  std::vector<size_t> nodes = run.nodes();
  nodes.resize(closed_lengths.back());

  if (stated && nodes.size() == 1) return stated;
  if (sharing == Sharing::kArgument && nodes.size() == 1) return std::nullopt;
  PF_ASSIGN_OR_RETURN(
      std::optional<SpeltActivation> probed,
      Identify(graph, argument, std::move(nodes), closed_lengths));
  return probed ? probed : stated;
}

StatusOr<std::optional<Activation>> ActivationOf(const Graph& graph,
                                                 size_t index) {
  const Node& node = graph.nodes()[index];
  if (!IsElementwise(graph, node) || node.inputs.size() != 1 ||
      graph.type(node.inputs[0]).element !=
          graph.type(node.outputs[0]).element) {
    return std::nullopt;
  }
  PF_ASSIGN_OR_RETURN(const std::optional<SpeltActivation> found,
                      Identify(graph, node.inputs[0], {index}, {1}));
  if (!found) return std::nullopt;
  return found->activation;
}

void SetActivation(Activation activation, OperatorDef& def) {
  const ActivationFacts facts = FactsOf(activation);
  ArgumentEditor editor(&def);
  editor.SetString("activation", std::string(facts.name));
  if (facts.has_alpha) editor.SetFloat("activation_alpha", activation.alpha);
}

}  // namespace portafilter
