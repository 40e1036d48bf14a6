// Runs one operator on a host's tensors, however they lie in memory.
#ifndef PORTAFILTER_HOSTS_C_HOSTED_OPERATOR_H_
#define PORTAFILTER_HOSTS_C_HOSTED_OPERATOR_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/operator_instance.h"
#include "hosts/c/host_tensor.h"
#include "hosts/c/runtime.h"

namespace portafilter {

// One thread at a time may use it. The methods are those of pf_op.
class HostedOperator {
 public:
  using Tensors = std::span<const pf_tensor>;

  static StatusOr<HostedOperator> Create(
      std::shared_ptr<const HostRuntime> runtime,
      const std::shared_ptr<const OperatorDef>& def, Device device);

  Status Infer(Tensors inputs, std::span<pf_spec> outputs, void* stream);
  Status Prepare(Tensors inputs, void* stream);
  Status Run(Tensors inputs, Tensors outputs, void* stream);

 private:
  // One input or output.
  struct Slot {
    std::string blob;
    bool holds_sizes = false;
    bool accumulates = false;
    HostTensor view;
    Tensor staging;
    Tensor borrowed;  // From the view, or from a slot's staging.
  };

  HostedOperator(std::shared_ptr<const HostRuntime> runtime,
                 const Schema* schema, Arguments args,
                 OperatorInstance instance);

  // Gives `body` the context, with the host's allocator in place.
  template <typename Body>
  Status InCall(void* stream, const Body& body);
  Status Named(const Status& status) const;

  // Sets `output_specs_`.
  Status InferFrom(Tensors inputs, Stream stream);
  Status View(const pf_tensor& tensor, Slot& slot) const;
  Status ViewOutput(const pf_tensor& tensor, size_t index);
  Status PlaceOutput(Slot& output, Stream stream);
  Status PlaceInput(Slot& input, Stream stream);
  Status Bind(Tensors inputs, Tensors outputs, Stream stream);

  // First, so that it outlives the rest.
  std::shared_ptr<const HostRuntime> runtime_;
  const Schema* schema_;
  Arguments args_;
  OperatorInstance instance_;

  std::optional<TensorSpecs> input_specs_;
  TensorSpecs output_specs_;
  std::vector<Slot> inputs_;
  std::vector<Slot> outputs_;
  // The slots' `borrowed` tensors.
  std::vector<const Tensor*> input_tensors_;
  std::vector<Tensor*> output_tensors_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_HOSTED_OPERATOR_H_
