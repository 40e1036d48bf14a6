#include "hosts/c/hosted_operator.h"

#include <algorithm>
#include <utility>

#include "hosts/c/copy.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

Status CheckCount(const char* kind, size_t expected, size_t given) {
  if (given == expected) return OkStatus();
  return InvalidArgument("expected ", expected, " ", kind, ", but got ", given);
}

StatusOr<TensorSpec> SpecWithValues(const pf_tensor& tensor, Stream stream) {
  PF_ASSIGN_OR_RETURN(const HostTensor view, HostTensor::Of(tensor));
  TensorSpec spec = view.spec;
  if (spec.type != DataType::kInt32 && spec.type != DataType::kInt64) {
    return InvalidArgument("sizes must be int32 or int64, not ", spec.type);
  }
  Tensor sizes;
  PF_RETURN_IF_ERROR(CopyInto(view, sizes, Device::Cpu(), stream));
  const auto read = [&](const auto* values) {
    spec.values.assign(values, values + sizes.size());
  };
  spec.type == DataType::kInt32 ? read(sizes.data<int32_t>())
                                : read(sizes.data<int64_t>());
  return spec;
}

Status Borrow(void* data, const TensorSpec& spec, Device device,
              Tensor& tensor) {
  // A host's allocator tends to give each call the same addresses.
  if (tensor.defined() && tensor.data() == data && tensor.device() == device &&
      tensor.type() == spec.type && tensor.shape() == spec.shape) {
    return OkStatus();
  }
  PF_ASSIGN_OR_RETURN(tensor,
                      Tensor::Borrow(data, spec.type, spec.shape, device));
  return OkStatus();
}

}  // namespace

StatusOr<HostedOperator> HostedOperator::Create(
    std::shared_ptr<const HostRuntime> runtime,
    const std::shared_ptr<const OperatorDef>& def, Device device) {
  PF_ASSIGN_OR_RETURN(OperatorInstance instance,
                      OperatorInstance::Create(runtime->registry, def, device));
  PF_ASSIGN_OR_RETURN(const Schema* schema,
                      runtime->registry.FindSchema(def->type()));
  PF_ASSIGN_OR_RETURN(Arguments args, CheckDefinition(*schema, def));
  return HostedOperator(std::move(runtime), schema, std::move(args),
                        std::move(instance));
}

HostedOperator::HostedOperator(std::shared_ptr<const HostRuntime> runtime,
                               const Schema* schema, Arguments args,
                               OperatorInstance instance)
    : runtime_(std::move(runtime)),
      schema_(schema),
      args_(std::move(args)),
      instance_(std::move(instance)),
      inputs_(args_.num_inputs()),
      outputs_(args_.num_outputs()) {
  for (int i = 0; i < args_.num_inputs(); ++i) {
    inputs_[i].blob = args_.def().input(i);
    inputs_[i].holds_sizes = PortAt(schema->inputs, i).holds_sizes;
    input_tensors_.push_back(&inputs_[i].borrowed);
  }
  for (int i = 0; i < args_.num_outputs(); ++i) {
    outputs_[i].blob = args_.def().output(i);
    outputs_[i].holds_sizes = PortAt(schema->outputs, i).holds_sizes;
    outputs_[i].accumulates =
        schema->accumulates && schema->accumulates(args_, i);
    output_tensors_.push_back(&outputs_[i].borrowed);
  }
}

template <typename Body>
Status HostedOperator::InCall(void* stream, const Body& body) {
  const Context context = ContextOf(instance_.device(), stream);
  const HostAllocatorScope scope = runtime_->Enter(context);
  Status status = CatchExceptions([&] { return body(context); });
  // Without the host's allocator, keeping the copies spares a cudaMalloc.
  if (HostAllocatorScope::For(context.device) != nullptr) {
    for (Slot& slot : inputs_) slot.staging = Tensor();
    for (Slot& slot : outputs_) slot.staging = Tensor();
  }
  return status;
}

Status HostedOperator::Named(const Status& status) const {
  return status.ok() ? status
                     : status.WithContext(DescribeOperator(args_.def()));
}

Status HostedOperator::InferFrom(Tensors inputs, Stream stream) {
  PF_RETURN_IF_ERROR(CheckCount("inputs", inputs_.size(), inputs.size()));
  if (input_specs_ && std::ranges::none_of(inputs_, &Slot::holds_sizes) &&
      std::ranges::equal(inputs, *input_specs_, HasSpec)) {
    return OkStatus();
  }
  TensorSpecs specs;
  specs.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    StatusOr<TensorSpec> spec = inputs_[i].holds_sizes
                                    ? SpecWithValues(inputs[i], stream)
                                    : SpecOf(inputs[i]);
    PF_RETURN_IF_ERROR(
        spec.status().WithContext("input '", inputs_[i].blob, "'"));
    specs.push_back(*std::move(spec));
  }
  if (specs == input_specs_) return OkStatus();
  StatusOr<TensorSpecs> outputs = InferOutputs(*schema_, args_, specs);
  if (!outputs.ok()) {
    return {outputs.status().code(),
            StrCat(outputs.status(), "\n  inputs: ", StrJoin(specs, ", "))};
  }
  output_specs_ = *std::move(outputs);
  input_specs_ = std::move(specs);
  return OkStatus();
}

Status HostedOperator::Infer(Tensors inputs, std::span<pf_spec> outputs,
                             void* stream) {
  return Named(InCall(stream, [&](const Context& context) {
    PF_RETURN_IF_ERROR(CheckCount("outputs", outputs_.size(), outputs.size()));
    PF_RETURN_IF_ERROR(InferFrom(inputs, context.stream));
    std::transform(output_specs_.begin(), output_specs_.end(), outputs.begin(),
                   [](const TensorSpec& spec) { return ToC(spec); });
    return OkStatus();
  }));
}

Status HostedOperator::Prepare(Tensors inputs, void* stream) {
  return InCall(stream, [&](const Context& context) {
    PF_RETURN_IF_ERROR(Named(InferFrom(inputs, context.stream)));
    std::vector<Tensor> tensors(inputs_.size() + outputs_.size());
    std::vector<Tensor*> pointers;
    pointers.reserve(tensors.size());
    for (Tensor& tensor : tensors) pointers.push_back(&tensor);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Tensor& tensor = tensors[i];
      if (inputs_[i].holds_sizes) {
        PF_ASSIGN_OR_RETURN(const HostTensor sizes, HostTensor::Of(inputs[i]));
        PF_RETURN_IF_ERROR(
            CopyInto(sizes, tensor, Device::Cpu(), context.stream));
        continue;
      }
      const TensorSpec& spec = (*input_specs_)[i];
      PF_RETURN_IF_ERROR(tensor.Resize(spec.type, spec.shape, context.device));
      PF_RETURN_IF_ERROR(OnDevice(context.device, [&] {
        return RuntimeOf(context.device)
            .FillBytes(tensor.mutable_data(), 0, tensor.bytes(),
                       context.stream);
      }));
    }
    const std::span<Tensor* const> all = pointers;
    return instance_.Run(all.first(inputs.size()), all.subspan(inputs.size()),
                         context.stream);
  });
}

Status HostedOperator::View(const pf_tensor& tensor, Slot& slot) const {
  if (HasSpec(tensor, slot.view.spec)) {
    PF_RETURN_IF_ERROR(slot.view.MoveTo(tensor));
  } else {
    PF_ASSIGN_OR_RETURN(slot.view, HostTensor::Of(tensor));
  }
  if (slot.view.device == instance_.device() ||
      (slot.holds_sizes && slot.view.device.is_cpu())) {
    return OkStatus();
  }
  return InvalidArgument("it is on ", slot.view.device,
                         ", but the operator runs on ", instance_.device());
}

Status HostedOperator::ViewOutput(const pf_tensor& tensor, size_t index) {
  PF_RETURN_IF_ERROR(View(tensor, outputs_[index]));
  const HostTensor& view = outputs_[index].view;
  const TensorSpec& result = output_specs_[index];
  if (view.spec.type != result.type || view.spec.shape != result.shape) {
    return InvalidArgument("it is ", view.spec, ", but the result is ", result);
  }
  // Strided ones may interleave without sharing an element.
  for (const Slot& earlier : std::span(outputs_).first(index)) {
    if (view.packed && earlier.view.packed && view.MayOverlap(earlier.view)) {
      return InvalidArgument("it overlaps output '", earlier.blob, "'");
    }
  }
  return view.CheckWritable();
}

Status HostedOperator::PlaceOutput(Slot& output, Stream stream) {
  const HostTensor& view = output.view;
  const auto spoils = [&](const Slot& input) {
    const bool in_place = input.blob == output.blob && input.view.packed &&
                          input.view.spec.type == view.spec.type &&
                          input.view.begin == view.begin &&
                          input.view.end == view.end;
    return !in_place && view.MayOverlap(input.view);
  };
  const Device device = output.holds_sizes ? Device::Cpu() : view.device;
  if (view.dense() && view.device == device &&
      std::none_of(inputs_.begin(), inputs_.end(), spoils)) {
    return Borrow(view.data, view.spec, device, output.borrowed);
  }
  PF_RETURN_IF_ERROR(
      output.accumulates
          ? CopyInto(view, output.staging, device, stream)
          : output.staging.Resize(view.spec.type, view.spec.shape, device));
  return Borrow(output.staging.mutable_data(), view.spec, device,
                output.borrowed);
}

Status HostedOperator::PlaceInput(Slot& input, Stream stream) {
  const HostTensor& view = input.view;
  // An operator that is defined in place may count on it, so give it that.
  const auto is_result = [&](const Slot& output) {
    return output.blob == input.blob && !output.holds_sizes &&
           output.borrowed.type() == view.spec.type &&
           output.borrowed.size() == NumElements(view.spec.shape);
  };
  void* data = view.data;
  if (const auto output =
          std::find_if(outputs_.begin(), outputs_.end(), is_result);
      output != outputs_.end() && !input.holds_sizes) {
    data = output->borrowed.mutable_data();
  } else if (!view.dense()) {
    PF_RETURN_IF_ERROR(
        input.staging.Resize(view.spec.type, view.spec.shape, view.device));
    data = input.staging.mutable_data();
  }
  PF_RETURN_IF_ERROR(Borrow(data, view.spec, view.device, input.borrowed));
  if (data == view.data) return OkStatus();
  return Copy(view, HostTensor::Of(input.borrowed), stream);
}

Status HostedOperator::Bind(Tensors inputs, Tensors outputs, Stream stream) {
  PF_RETURN_IF_ERROR(CheckCount("outputs", outputs_.size(), outputs.size()));
  PF_RETURN_IF_ERROR(InferFrom(inputs, stream));
  for (size_t i = 0; i < inputs.size(); ++i) {
    PF_RETURN_IF_ERROR(View(inputs[i], inputs_[i])
                           .WithContext("input '", inputs_[i].blob, "'"));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    PF_RETURN_IF_ERROR(ViewOutput(outputs[i], i)
                           .WithContext("output '", outputs_[i].blob, "'"));
  }
  for (Slot& slot : outputs_) PF_RETURN_IF_ERROR(PlaceOutput(slot, stream));
  for (Slot& slot : inputs_) PF_RETURN_IF_ERROR(PlaceInput(slot, stream));
  return OkStatus();
}

Status HostedOperator::Run(Tensors inputs, Tensors outputs, void* stream) {
  return InCall(stream, [&](const Context& context) {
    PF_RETURN_IF_ERROR(Named(Bind(inputs, outputs, context.stream)));
    PF_RETURN_IF_ERROR(
        instance_.Run(input_tensors_, output_tensors_, context.stream));
    for (const Slot& output : outputs_) {
      if (output.borrowed.data() == output.view.data) continue;
      PF_RETURN_IF_ERROR(Named(
          Copy(HostTensor::Of(output.borrowed), output.view, context.stream)));
    }
    return OkStatus();
  });
}

}  // namespace portafilter
