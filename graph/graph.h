// A computation in which each value is written once. Formats import to it, the
// passes and differentiation rewrite it, and the runtime runs it.
#ifndef PORTAFILTER_GRAPH_GRAPH_H_
#define PORTAFILTER_GRAPH_GRAPH_H_

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/registry.h"
#include "core/status.h"
#include "core/tensor.h"
#include "graph/node.h"
#include "graph/value_type.h"

namespace portafilter {

struct Value {
  // Values that are pinned to one blob take turns in its memory, so a pass must
  // not move their reads later or their writes earlier. They are the versions
  // of an input that the net updates, of a running sum, or of a random draw.
  bool IsPinned() const { return pinned_to.has_value(); }
  // Whether it must keep its blob, type and layout.
  bool IsVisible() const { return is_output || IsPinned(); }
  // What the caller knows it by.
  const std::string& blob() const { return pinned_to ? *pinned_to : name; }

  std::string name;  // No other value has it.
  ValueType type;
  std::optional<std::string> pinned_to;

  bool is_input = false;
  bool is_optional = false;  // An input that is a sum, which may start at zero.
  bool is_output = false;

  // A constant's elements, or those of an input that the caller does not feed.
  std::shared_ptr<const Tensor> data;
  // Whether a pass may rely on `data`.
  bool is_constant = false;

  // Whether a pass computed its elements. It stays set when they are freed.
  bool is_precomputed = false;
  // For a value that follows from the variables' sizes, and so is computed once
  // for each set of them: the imported graph's value that has its elements. No
  // node writes it, and `data` is for the present sizes only.
  std::optional<ValueId> derived_from;
  // What the net says that this input must be.
  std::optional<ValueType> declared;
};

// What a pass has relied on, which other sizes might make untrue.
struct Assumption {
  std::vector<ValueId> values;
  std::function<bool(const TensorSpecs&)> holds;
};

// Copies share the constants. Several threads may read one graph while none
// changes it. The registry must outlive it.
class Graph {
 public:
  explicit Graph(const Registry& registry) : registry_(&registry) {}

  const Registry& registry() const { return *registry_; }

  // A reference stays good when values are added.
  Value& value(ValueId id) { return values_[id]; }
  const Value& value(ValueId id) const { return values_[id]; }
  const ValueType& type(ValueId id) const { return values_[id].type; }
  ValueId num_values() const { return static_cast<ValueId>(values_.size()); }
  std::optional<ValueId> Find(const std::string& name) const;

  // In order of first use. The weights are among them.
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }
  // Each reads only inputs, constants and what earlier ones write.
  const std::vector<Node>& nodes() const { return nodes_; }

  // Keeps NewName from handing out `name`.
  void Reserve(const std::string& name);
  // Reserves `base`, or else base_2, base_3...
  std::string NewName(const std::string& base);

  // No value may have its name yet.
  ValueId AddValue(Value value);
  // Under a new name.
  ValueId AddConstant(const std::string& base, Tensor tensor);
  // Takes a value that no node will write any more.
  void MakeConstant(ValueId id, Tensor tensor);

  void SetOutputs(std::vector<ValueId> outputs);
  // Frees the constants that passes made and that the nodes no longer read.
  void SetNodes(std::vector<Node> nodes);

  // Whether an input that is not declared is known to be a weight.
  bool declares_inputs() const { return declares_inputs_; }
  void NoteInputsAreDeclared() { declares_inputs_ = true; }
  // Whether each variable is declared with all its sizes.
  bool HasFixedSizes() const;
  // Lets passes derive values and make assumptions. The caller must see to both
  // before it runs the result at other sizes.
  void AllowRelianceOnSizes() { may_rely_on_sizes_ = true; }
  bool may_rely_on_sizes() const { return may_rely_on_sizes_; }
  // Notes it, if it holds now and may be relied on. Otherwise returns false.
  bool Assume(Assumption assumption);
  const std::vector<Assumption>& assumptions() const { return assumptions_; }
  // Nothing, unless those values' types are complete.
  std::optional<TensorSpecs> SpecsOf(const std::vector<ValueId>& values) const;

  // Checks the definition against its schema. The node has no values yet.
  StatusOr<Node> ParseNode(const std::shared_ptr<const OperatorDef>& def) const;
  // Likewise, with these values in place of the definition's blobs.
  StatusOr<Node> MakeNode(OperatorDef def, std::vector<ValueId> inputs,
                          std::vector<ValueId> outputs) const;
  // The node's definition, with its values' blobs.
  OperatorDef DefinitionOf(const Node& node) const;

 private:
  void NameBlobs(const std::vector<ValueId>& inputs,
                 const std::vector<ValueId>& outputs, OperatorDef& def) const;

  const Registry* registry_;
  std::deque<Value> values_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  std::vector<Node> nodes_;
  bool declares_inputs_ = false;
  bool may_rely_on_sizes_ = false;
  std::vector<Assumption> assumptions_;

  struct Name {
    std::optional<ValueId> value;
    // Spares a net that reuses one name the counting up from base_2 each time.
    int last_suffix = 1;
  };
  std::unordered_map<std::string, Name> names_;
};

// Whether a convolution's image is known to have its filter's rank.
bool HasBatchAxis(const Graph& graph, const Node& conv);

// A definition with no blobs or arguments yet.
OperatorDef OperatorOfType(const std::string& type);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_GRAPH_H_
