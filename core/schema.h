// What an operator type is, whatever its device and engine: arity, arguments,
// shape inference, gradient, traits and documentation.
#ifndef PORTAFILTER_CORE_SCHEMA_H_
#define PORTAFILTER_CORE_SCHEMA_H_

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/arguments.h"
#include "core/data_type.h"
#include "core/shape.h"
#include "core/status.h"
#include "core/traits.h"

namespace portafilter {

class GradientBuilder;

// What is known of a tensor before an operator runs.
struct TensorSpec {
  DataType type = DataType::kFloat32;
  Shape shape;
  // The elements, for a Port that `holds_sizes`. Otherwise empty. A float is
  // there as the bits of a double.
  std::vector<int64_t> values;

  // One of those, whatever the type.
  double NumberAt(size_t index) const;
  bool operator==(const TensorSpec&) const = default;
};

// "float32 [2, 3]".
std::ostream& operator<<(std::ostream& out, const TensorSpec& spec);

using TensorSpecs = std::vector<TensorSpec>;

// One input or output.
struct Port {
  std::string name;
  std::string doc;
  // This and all later ports may be left out.
  bool optional = false;
  // The last port only: it stands for any number of blobs.
  bool repeated = false;
  // An integer tensor that decides or records shapes. Shape inference reads or
  // yields its `values`. The executor fills such an output, on the CPU.
  bool holds_sizes = false;
  // With `holds_sizes`, an input may have any type, as a list of scales does.
  bool takes_any_type = false;
};

// Written with designated initializers; immutable once registered.
struct Schema {
  std::string type;
  // Other types that mean the same, such as Conv2D for Conv.
  std::vector<std::string> aliases;
  // Markdown. The first sentence is the summary.
  std::string doc;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<ArgSpec> args;

  // Optional. Refuses bad arguments before any tensor is known.
  std::function<Status(const Arguments&)> check;

  // Checks the inputs' types and shapes, and gives those of the outputs. Specs
  // beyond the outputs that the definition names are dropped.
  std::function<StatusOr<TensorSpecs>(const Arguments&, const TensorSpecs&)>
      infer;

  // Optional. Whether that output may be the same blob as that input.
  std::function<bool(int input, int output)> in_place;

  // Optional. Whether the operator adds to what that output holds. A blob that
  // holds nothing yet starts from zeros.
  std::function<bool(const Arguments&, int output)> accumulates;

  // Optional. Emits the operators that compute the inputs' gradients.
  std::function<Status(GradientBuilder&)> gradient;

  // Optional. Without it, the operator is never rewritten or replayed.
  TraitsRule traits;
};

// The port of the blob at `index`, which the arity must allow.
const Port& PortAt(const std::vector<Port>& ports, size_t index);

// Checks a definition's arity, in-place use and arguments. The result refers to
// `schema`, which must outlive it.
StatusOr<Arguments> CheckDefinition(const Schema& schema,
                                    std::shared_ptr<const OperatorDef> def);

// One valid spec for each output that the definition names.
StatusOr<TensorSpecs> InferOutputs(const Schema& schema, const Arguments& args,
                                   const TensorSpecs& inputs);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_SCHEMA_H_
