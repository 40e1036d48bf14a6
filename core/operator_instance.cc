#include "core/operator_instance.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/cuda/trace_range.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

bool Matches(const Tensor& tensor, const TensorSpec& spec) {
  return tensor.type() == spec.type && tensor.shape() == spec.shape;
}

bool CanHoldSizes(DataType type) {
  return type == DataType::kInt32 || type == DataType::kInt64;
}

Status WriteSizes(const TensorSpec& spec, Tensor& tensor) {
  if (std::ssize(spec.values) != NumElements(spec.shape)) {
    return InternalError("shape inference gave the wrong number of sizes");
  }
  PF_RETURN_IF_ERROR(tensor.Resize(spec.type, spec.shape, Device::Cpu()));
  DispatchType(spec.type, [&]<typename T>(T) {
    std::transform(spec.values.begin(), spec.values.end(),
                   tensor.mutable_data<T>(),
                   [](int64_t size) { return static_cast<T>(size); });
  });
  return OkStatus();
}

}  // namespace

StatusOr<TensorSpec> SpecOf(const Tensor& tensor, bool sizes, Stream stream) {
  TensorSpec spec = {tensor.type(), tensor.shape()};
  if (!sizes) return spec;
  PF_ASSIGN_OR_RETURN(const Tensor host, tensor.CopyTo(Device::Cpu(), stream));
  spec.values.resize(host.size());
  DispatchType(host.type(), [&]<typename T>(T) {
    std::transform(
        host.data<T>(), host.data<T>() + host.size(), spec.values.begin(),
        [](T value) -> int64_t {
          if constexpr (std::is_integral_v<T>) {
            return value;
          } else {
            return std::bit_cast<int64_t>(static_cast<double>(value));
          }
        });
  });
  return spec;
}

std::string DescribeOperator(const OperatorDef& def) {
  return StrCat(
      def.type(), def.name().empty() ? "" : StrCat(" '", def.name(), "'"),
      def.output().empty() ? "" : StrCat(" (writing '", def.output(0), "')"));
}

StatusOr<TensorSpecs> InferOrShowInputs(const Schema& schema,
                                        const Arguments& args,
                                        const TensorSpecs& inputs) {
  const OperatorDef& def = args.def();
  for (int i = 0; i < args.num_inputs(); ++i) {
    const Port& port = PortAt(schema.inputs, i);
    if (port.holds_sizes && !port.takes_any_type &&
        !CanHoldSizes(inputs[i].type)) {
      return InvalidArgument("input blob '", def.input(i),
                             "': sizes must be int32 or int64, not ",
                             inputs[i].type);
    }
  }
  StatusOr<TensorSpecs> outputs = InferOutputs(schema, args, inputs);
  if (outputs.ok()) return outputs;
  std::string message(outputs.status().message());
  for (int i = 0; i < args.num_inputs(); ++i) {
    message +=
        StrCat(i == 0 ? "\n  inputs: '" : ", '", def.input(i), "' ", inputs[i]);
  }
  return Status(outputs.status().code(), message);
}

OperatorInstance::OperatorInstance(const Schema* schema, Arguments args,
                                   Device device, Registry::Created created)
    : schema_(schema),
      args_(std::move(args)),
      device_(device),
      engine_(std::move(created.engine)),
      implementation_(std::move(created.implementation)) {
  for (int i = 0; i < args_.num_outputs(); ++i) {
    accumulates_.push_back(schema->accumulates &&
                           schema->accumulates(args_, i));
  }
}

StatusOr<OperatorInstance> OperatorInstance::Create(
    const Registry& registry, const std::shared_ptr<const OperatorDef>& def,
    Device device) {
  const Schema* schema = nullptr;
  const auto args = CatchExceptions([&]() -> StatusOr<Arguments> {
    PF_ASSIGN_OR_RETURN(schema, registry.FindSchema(def->type()));
    return CheckDefinition(*schema, def);
  });
  if (!args.ok()) return args.status().WithContext(DescribeOperator(*def));
  return Create(registry, *schema, *args, device);
}

StatusOr<OperatorInstance> OperatorInstance::Create(const Registry& registry,
                                                    const Schema& schema,
                                                    const Arguments& args,
                                                    Device device) {
  auto instance = CatchExceptions([&]() -> StatusOr<OperatorInstance> {
    PF_RETURN_IF_ERROR(CheckUsable(device));
    PF_ASSIGN_OR_RETURN(Registry::Created created,
                        registry.Create(args, device.type));
    return OperatorInstance(&schema, args, device, std::move(created));
  });
  if (instance.ok()) return instance;
  return instance.status().WithContext(DescribeOperator(args.def()));
}

Status OperatorInstance::CheckInputs(Inputs inputs) const {
  for (int i = 0; i < args_.num_inputs(); ++i) {
    if (!inputs[i]->defined()) {
      return NotFound("input blob '", def().input(i),
                      "' was neither fed nor written");
    }
    if (inputs[i]->device() != device_ &&
        !PortAt(schema_->inputs, i).holds_sizes) {
      return InvalidArgument("input blob '", def().input(i), "' is on ",
                             inputs[i]->device(), ", but the operator runs on ",
                             device_);
    }
  }
  return OkStatus();
}

Status OperatorInstance::PrepareFor(Inputs inputs, Stream stream) {
  bool same = input_specs_.has_value();
  for (size_t i = 0; same && i < inputs.size(); ++i) {
    same = Matches(*inputs[i], (*input_specs_)[i]) &&
           !PortAt(schema_->inputs, i).holds_sizes;
  }
  if (same) return OkStatus();

  TensorSpecs specs;
  for (int i = 0; i < args_.num_inputs(); ++i) {
    StatusOr<TensorSpec> spec =
        SpecOf(*inputs[i], PortAt(schema_->inputs, i).holds_sizes, stream);
    PF_RETURN_IF_ERROR(
        spec.status().WithContext("input blob '", def().input(i), "'"));
    specs.push_back(*std::move(spec));
  }
  if (specs == input_specs_) return OkStatus();

  input_specs_.reset();
  PF_ASSIGN_OR_RETURN(output_specs_, InferOrShowInputs(*schema_, args_, specs));
  PF_RETURN_IF_ERROR(implementation_->Prepare(specs, output_specs_));
  input_specs_ = std::move(specs);
  return OkStatus();
}

// Resizing an output whose old contents are still needed would lose them.
Status OperatorInstance::CheckReusedOutput(size_t index, Inputs inputs,
                                           const Tensor& output) const {
  const TensorSpec& spec = output_specs_[index];
  const bool in_place =
      std::find(inputs.begin(), inputs.end(), &output) != inputs.end() &&
      !PortAt(schema_->outputs, index).holds_sizes;
  const bool adds = accumulates_[index] && output.defined();
  if (!in_place && !adds) return OkStatus();
  const bool fits = adds ? Matches(output, spec) && output.device() == device_
                         : output.type() == spec.type &&
                               output.size() == NumElements(spec.shape);
  if (fits) return OkStatus();
  return InvalidArgument("cannot ", adds ? "accumulate into" : "overwrite",
                         " blob '", def().output(static_cast<int>(index)),
                         "': it is ", TensorSpec{output.type(), output.shape()},
                         " on ", output.device(), ", but the result is ", spec,
                         " on ", device_);
}

Status OperatorInstance::SizeOutputs(Inputs inputs, Outputs outputs,
                                     Stream stream) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    PF_RETURN_IF_ERROR(CheckReusedOutput(i, inputs, *outputs[i]));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    Tensor& output = *outputs[i];
    const TensorSpec& spec = output_specs_[i];
    if (PortAt(schema_->outputs, i).holds_sizes) {
      PF_RETURN_IF_ERROR(WriteSizes(spec, output));
      continue;
    }
    const bool from_zero = accumulates_[i] && !output.defined();
    PF_RETURN_IF_ERROR(output.Resize(spec.type, spec.shape, device_));
    if (from_zero) {
      PF_RETURN_IF_ERROR(RuntimeOf(device_).FillBytes(output.mutable_data(), 0,
                                                      output.bytes(), stream));
    }
  }
  return OkStatus();
}

Status OperatorInstance::Run(Inputs inputs, Outputs outputs, Stream stream) {
  const Status status = OnDevice(device_, [&] {
    const TraceRange range(def().type(),
                           def().name().empty() && !def().output().empty()
                               ? def().output(0)
                               : def().name());
    if (std::ssize(inputs) != args_.num_inputs() ||
        std::ssize(outputs) != args_.num_outputs()) {
      return InvalidArgument("expected ", args_.num_inputs(), " inputs and ",
                             args_.num_outputs(), " outputs, but got ",
                             inputs.size(), " and ", outputs.size());
    }
    PF_RETURN_IF_ERROR(CheckInputs(inputs));
    PF_RETURN_IF_ERROR(PrepareFor(inputs, stream));
    PF_RETURN_IF_ERROR(SizeOutputs(inputs, outputs, stream));
    return implementation_->Run({device_, stream}, inputs, outputs);
  });
  return status.ok() ? status : status.WithContext(DescribeOperator(def()));
}

}  // namespace portafilter
