#include "hosts/torch/prepared.h"

#include <array>
#include <stdexcept>

#include "hosts/torch/runtime.h"

namespace portafilter::torch {
namespace {

constexpr size_t kMostPorts = 6;
using Views = std::array<pf_tensor, kMostPorts>;

Views ViewsOf(const std::vector<Operand>& operands) {
  Views views = {};
  for (size_t i = 0; i < operands.size(); ++i) views.at(i) = operands[i].view();
  return views;
}

void Check(pf_error* error, pf_device device = {PF_CPU, 0}) {
  if (error == nullptr) return;
  const std::unique_ptr<pf_error, decltype(&pf_error_destroy)> owned(
      error, pf_error_destroy);
  if (pf_error_code(error) == PF_ERROR_OUT_OF_MEMORY) {
    throw OutOfMemoryError(device.device_type == PF_CUDA,
                           pf_error_message(error));
  }
  throw std::runtime_error(pf_error_message(error));
}

}  // namespace

DeviceGuard MakeCurrent(pf_device device) {
  GuardObject* guard = nullptr;
  if (device.device_type == PF_CUDA) {
    PF_TORCH(aoti_torch_create_cuda_guard, device.device_id, &guard);
  }
  return {guard, Abi().aoti_torch_delete_cuda_guard};
}

PreparedOperator::PreparedOperator(const std::string& definition,
                                   const std::vector<Operand>& inputs)
    : op_(nullptr, pf_op_destroy) {
  const Views in = ViewsOf(inputs);
  pf_op* op = nullptr;
  Check(pf_op_create(Runtime(), {definition.data(), definition.size()},
                     in[0].device, &op));
  op_.reset(op);
  outputs_.resize(pf_op_describe(op)->output_count);
  Check(pf_op_infer(op, in.data(), inputs.size(), outputs_.data(),
                    outputs_.size(), nullptr));
}

std::vector<Operand> PreparedOperator::Run(const std::vector<Operand>& inputs,
                                           unsigned channels_last) const {
  std::vector<Operand> outputs;
  outputs.reserve(outputs_.size());
  for (const pf_spec& spec : outputs_) {
    const bool is_last = (channels_last >> outputs.size() & 1) != 0;
    outputs.push_back(Operand::Empty(spec, inputs[0], is_last));
  }
  const Views in = ViewsOf(inputs);
  const Views out = ViewsOf(outputs);
  void* stream = nullptr;
  if (const pf_device device = in[0].device; device.device_type == PF_CUDA) {
    PF_TORCH(aoti_torch_get_current_cuda_stream, device.device_id, &stream);
  }
  Check(pf_op_run(op_.get(), in.data(), inputs.size(), out.data(),
                  outputs.size(), stream),
        in[0].device);
  return outputs;
}

std::string Quoted(const std::string& text) {
  if (text.find_first_of("'\\\n") != std::string::npos) {
    throw std::runtime_error(StrCat(
        "an argument may hold no quote, backslash or line break: ", text));
  }
  return StrCat("'", text, "'");
}

std::vector<int64_t> FactsOf(const std::vector<Operand>& inputs) {
  const pf_device device = inputs[0].view().device;
  std::vector<int64_t> facts;
  facts.reserve(40);
  facts.insert(facts.end(), {device.device_type, device.device_id});
  for (const Operand& operand : inputs) {
    const pf_tensor input = operand.view();
    facts.insert(facts.end(), {input.dtype.code, input.dtype.bits, input.ndim});
    facts.insert(facts.end(), input.shape, input.shape + input.ndim);
  }
  return facts;
}

}  // namespace portafilter::torch
