// One operator, ready to run on tensors. This is what an executor holds.
#ifndef PORTAFILTER_CORE_OPERATOR_INSTANCE_H_
#define PORTAFILTER_CORE_OPERATOR_INSTANCE_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/arguments.h"
#include "core/device.h"
#include "core/operator.h"
#include "core/registry.h"
#include "core/schema.h"
#include "core/status.h"

namespace portafilter {

// With `sizes`, the spec has the values too, and that waits for `stream`.
StatusOr<TensorSpec> SpecOf(const Tensor& tensor, bool sizes,
                            Stream stream = nullptr);

// "Conv 'conv1' (writing 'Y')", for messages.
std::string DescribeOperator(const OperatorDef& def);

// InferOutputs, with an error that lists the inputs' blobs and specs.
StatusOr<TensorSpecs> InferOrShowInputs(const Schema& schema,
                                        const Arguments& args,
                                        const TensorSpecs& inputs);

// Joins a definition, its schema and an implementation. Errors name the
// operator. One thread at a time may use it. The registry must outlive it.
class OperatorInstance {
 public:
  static StatusOr<OperatorInstance> Create(
      const Registry& registry, const std::shared_ptr<const OperatorDef>& def,
      Device device);
  // Likewise from what CheckDefinition gave.
  static StatusOr<OperatorInstance> Create(const Registry& registry,
                                           const Schema& schema,
                                           const Arguments& args,
                                           Device device);

  // See Operator::AssumeConstant.
  void AssumeConstant(int input) { implementation_->AssumeConstant(input); }

  // Sizes the outputs, then runs the operator or queues it on `stream`. Shape
  // inference is repeated only when the inputs' types or shapes change.
  Status Run(Inputs inputs, Outputs outputs, Stream stream = nullptr);

  const OperatorDef& def() const { return args_.def(); }
  Device device() const { return device_; }
  const std::string& engine() const { return engine_; }

 private:
  OperatorInstance(const Schema* schema, Arguments args, Device device,
                   Registry::Created created);

  Status CheckInputs(Inputs inputs) const;
  Status PrepareFor(Inputs inputs, Stream stream);
  Status CheckReusedOutput(size_t index, Inputs inputs,
                           const Tensor& output) const;
  Status SizeOutputs(Inputs inputs, Outputs outputs, Stream stream);

  const Schema* schema_;
  Arguments args_;
  Device device_;
  std::string engine_;
  std::unique_ptr<Operator> implementation_;
  std::vector<bool> accumulates_;
  // What the implementation was last prepared for.
  std::optional<TensorSpecs> input_specs_;
  TensorSpecs output_specs_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_OPERATOR_INSTANCE_H_
