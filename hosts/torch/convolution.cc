#include "hosts/torch/convolution.h"

#include <array>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "hosts/torch/runtime.h"

namespace portafilter::torch {
namespace {

constexpr size_t kOperatorsPerThread = 4096;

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

using DeviceGuard = std::unique_ptr<GuardObject, int32_t (*)(GuardObject*)>;

// PyTorch has its own record of the current device, which the plugin's switch
// does not reach.
DeviceGuard MakeCurrent(pf_device device) {
  GuardObject* guard = nullptr;
  if (device.device_type == PF_CUDA) {
    PF_TORCH(aoti_torch_create_cuda_guard, device.device_id, &guard);
  }
  return {guard, Abi().aoti_torch_delete_cuda_guard};
}

std::string Definition(const ConvCall& call,
                       std::span<const pf_tensor> inputs) {
  const pf_tensor& filter = inputs[1];
  const size_t rank = call.stride.size();
  if (std::cmp_not_equal(filter.ndim, rank + 2) ||
      inputs[0].ndim != filter.ndim) {
    throw std::runtime_error(StrCat(
        "with ", rank, " strides, the input and the weight need ", rank + 2,
        " axes, but they have ", inputs[0].ndim, " and ", filter.ndim));
  }
  const bool gradient =
      call.wants_weight || call.wants_bias || call.wants_input;
  std::string def =
      StrCat("type: '", call.transposed ? "ConvTranspose" : "Conv",
             gradient ? "Gradient" : "", "' input: ['input', 'weight']");
  const auto blob = [&](bool present, const char* field, const char* name) {
    if (present) def += StrCat(" ", field, ": '", name, "'");
  };
  const auto arg = [&](const char* name, const auto&... value) {
    def += StrCat(" arg { name: '", name, "' ", value..., " }");
  };
  const auto list = [&](const char* name, std::span<const int64_t> values) {
    arg(name, "ints: [", StrJoin(values, ", "), "]");
  };

  blob(inputs.size() == 3, "input", gradient ? "grad_output" : "bias");
  blob(!gradient, "output", "output");
  blob(call.wants_weight, "output", "grad_weight");
  blob(call.wants_bias, "output", "grad_bias");
  blob(call.wants_input, "output", "grad_input");
  if (gradient) {
    arg("no_gradient_to_filter", "i: ", !call.wants_weight);
    arg("no_bias", "i: ", !call.wants_bias);
  }
  list("kernels", {filter.shape + (call.channels_last ? 1 : 2), rank});
  list("strides", call.stride);
  list("pads", call.pads);
  list("dilations", call.dilation);
  if (call.transposed) list("adjs", call.output_padding);
  arg("group", "i: ", call.groups);
  arg("order", call.channels_last ? "s: 'NHWC'" : "s: 'NCHW'");
  arg("exhaustive_search", "i: ", call.switches.search);
  arg("deterministic", "i: ", call.switches.deterministic);
  arg("enable_tensor_core", "i: ", call.switches.tensor_cores);
  arg("ws_nbytes_limit", "i: ", call.switches.workspace_limit);
  return def;
}

// An operator that only ever sees one set of shapes keeps its plan at hand.
struct Prepared {
  std::unique_ptr<pf_op, decltype(&pf_op_destroy)> op;
  std::vector<pf_spec> outputs;
};

Prepared Prepare(const ConvCall& call, std::span<const pf_tensor> inputs) {
  const std::string def = Definition(call, inputs);
  pf_op* op = nullptr;
  Check(
      pf_op_create(Runtime(), {def.data(), def.size()}, inputs[0].device, &op));
  Prepared prepared = {{op, pf_op_destroy}};
  prepared.outputs.resize(pf_op_describe(op)->output_count);
  Check(pf_op_infer(op, inputs.data(), inputs.size(), prepared.outputs.data(),
                    prepared.outputs.size(), nullptr));
  return prepared;
}

const Prepared* Find(ConvCall call, std::span<const pf_tensor> inputs) {
  using Key = std::pair<std::vector<int64_t>, ConvCall>;
  thread_local std::map<Key, Prepared> cache;
  Key key(std::vector<int64_t>(), std::move(call));
  std::vector<int64_t>& facts = key.first;
  facts.reserve(32);
  for (const pf_tensor& input : inputs) {
    facts.push_back(input.ndim);
    facts.insert(facts.end(), input.shape, input.shape + input.ndim);
  }
  const pf_tensor& x = inputs[0];
  facts.insert(facts.end(), {x.dtype.code, x.dtype.bits, x.device.device_type,
                             x.device.device_id});
  if (const auto found = cache.find(key); found != cache.end()) {
    return &found->second;
  }
  // The plans themselves stay in the plugin's own cache.
  if (cache.size() == kOperatorsPerThread) cache.clear();
  Prepared prepared = Prepare(key.second, inputs);
  return &cache.emplace(std::move(key), std::move(prepared)).first->second;
}

}  // namespace

std::vector<Operand> Convolve(ConvCall call,
                              const std::vector<Operand>& inputs) {
  const bool channels_last = call.channels_last;
  std::array<pf_tensor, 3> in = {};
  for (size_t i = 0; i < inputs.size(); ++i) in.at(i) = inputs[i].view();
  const DeviceGuard guard = MakeCurrent(in[0].device);
  const Prepared& prepared = *Find(std::move(call), {in.data(), inputs.size()});

  std::vector<Operand> outputs;
  outputs.reserve(prepared.outputs.size());
  for (const pf_spec& spec : prepared.outputs) {
    outputs.push_back(Operand::Empty(spec, inputs[0], channels_last));
  }
  std::array<pf_tensor, 3> out = {};
  for (size_t i = 0; i < outputs.size(); ++i) out.at(i) = outputs[i].view();

  void* stream = nullptr;
  if (const pf_device device = in[0].device; device.device_type == PF_CUDA) {
    PF_TORCH(aoti_torch_get_current_cuda_stream, device.device_id, &stream);
  }
  Check(pf_op_run(prepared.op.get(), in.data(), inputs.size(), out.data(),
                  outputs.size(), stream),
        in[0].device);
  return outputs;
}

}  // namespace portafilter::torch
